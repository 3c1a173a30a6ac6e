// Exports of real traces, as Perfetto reads them. What it should find is worked out from the recording's own lines.
import assert from "node:assert/strict";
import fs from "node:fs";

import { buildDir, reportOn, run, testInFolder, traceOnCudaDoubles, traceRace, traceWorkload } from "./harness.js";
import { argumentsOf, column, exportAndLoad, load, rows } from "./trace_processor.js";

const SENT_BY_A_PROCESS = [0, -1, -6]; // SI_USER, SI_QUEUE, SI_TKILL

function assertSameRows(actual, expected, what) {
  const sorted = (list) => list.map((row) => JSON.stringify(row)).sort();
  assert.deepEqual(sorted(actual), sorted(expected), what);
}

const only = (events, kind) => events.filter(({ event }) => event === kind);

/** The arrows of the signals whose sender and target were both alive in the trace. */
function signalsWithin(events) {
  const alive = new Set();
  const pairs = [];
  for (const event of events) {
    if (event.event === "process") alive.add(event.pid);
    if (event.event === "fork") alive.add(event.child);
    if (event.event === "exit") alive.delete(event.pid);
    const sent = event.event === "signal" && SENT_BY_A_PROCESS.includes(event.code ?? 0);
    if (sent && alive.has(event.pid) && alive.has(event.context?.pid)) pairs.push([event.context.pid, event.pid]);
  }
  return pairs;
}

function assertLivesAndArrows({ events, report }) {
  const forks = only(events, "fork");
  const threads = only(events, "thread");
  const pids = [...only(events, "process").map(({ pid }) => [pid]), ...forks.map(({ child }) => [child])];
  const tids = [...forks.map(({ child }) => [child, child]), ...threads.map(({ pid, tid }) => [pid, tid])];
  assertSameRows(rows("select pid from process where upid > 0"), pids, "processes");
  assertSameRows(rows("select pid from mark where category = 'process'"), pids, "their lives");
  assertSameRows(rows("select pid, tid from thread join process using (upid) where utid > 0"), tids, "threads");
  assertSameRows(rows("select pid, tid from mark where category = 'thread'"), tids, "their lives");
  assert.equal(column("select id from mark where category = 'exec'").length, only(events, "exec").length);

  const arrows = {
    fork: forks.map(({ tid, child }) => [tid, child]),
    start: threads.filter(({ origin }) => !origin.older_than_trace).map(({ tid, origin }) => [origin.creator, tid]),
  };
  for (const [category, expected] of Object.entries(arrows))
    assertSameRows(rows(`select tid, to_tid from arrow where category = '${category}'`), expected, category);
  const paired = report.fd_transfers.filter(({ from_tid, to_tid }) => from_tid && to_tid);
  const endsOf = ({ from_tid, to_tid }) => [from_tid, to_tid];
  const sent =
    "select tid, to_tid from arrow where category = 'transfer' and name like 'send %' and to_tid is not null";
  // A thread that closes a socket as it exits may have no lane left for the arrow to end on.
  const closed = paired.filter(({ loss }) => loss === "socket-closed");
  const closers = new Set(closed.map((transfer) => endsOf(transfer).join()));
  const isCertain = (ends) => !closers.has(ends.join());
  assertSameRows(rows(sent).filter(isCertain), paired.map(endsOf).filter(isCertain), "transfers");
  assertSameRows(rows("select pid, to_pid from arrow where name like 'send SIG%'"), signalsWithin(events), "signals");
}

function assertIncident({ incidents: [incident] }, name = incident.signal) {
  const marker = "category = 'incident'";
  assert.deepEqual(rows(`select name, pid, tid from mark where ${marker}`), [[name, incident.pid, incident.tid]]);
  assert.ok(Math.abs(Number(column(`select ts from mark where ${marker}`)[0]) / 1e9 - incident.time) < 1e-5);
  const [best] = incident.findings;
  assert.deepEqual(argumentsOf(marker, "finding"), best ? [best.id] : []);
  assert.deepEqual(argumentsOf(marker, "evidence"), best?.evidence ?? []);
  assert.match(column(`select name from process where pid = ${incident.pid}`)[0], new RegExp(`^!! ${name}: `));

  const atIncident = `extract_arg(arg_set_id, 'debug.state') is not null and ts = (select ts from mark where ${marker})`;
  assertSameRows(
    rows(`select tid from mark where ${atIncident}`),
    incident.threads.map(({ tid }) => [tid]),
  );
  for (const { tid, frames } of incident.threads) {
    const shown = argumentsOf(`${atIncident} and tid = ${tid}`, "whole stack").filter(
      (line) => !line.startsWith("... cut"),
    );
    assert.equal(shown.length, frames.length);
    frames.forEach((frame, i) => assert.ok(shown[i].replace(/^> /, "").startsWith(frame.function ?? ""), shown[i]));
  }
}

function exportAndCheck(traced, name) {
  exportAndLoad("trace.tgpu");
  assertLivesAndArrows(traced);
  assertIncident(traced.report, name);
  return traced.report.incidents[0];
}

function counter(pid, name) {
  return column(`select value from counter c join process_counter_track t on t.id = c.track_id join process using (upid)
                 where pid = ${pid} and t.name = '${name}' order by ts, c.id`);
}

testInFolder("fork-threadpool: arrows lead from the lost thread and from the fork to the crash", () => {
  const incident = exportAndCheck(traceWorkload("fork-threadpool"));
  const evidence = rows(
    "select name, pid, tid from arrow where category = 'evidence' and to_name = 'SIGSEGV' order by name",
  );
  const lost = Number(/structure for thread (\d+)/.exec(incident.findings[0].evidence[0])[1]);
  assert.deepEqual(evidence, [
    [incident.findings[0].evidence[2], incident.parent_pid, incident.fork.tid],
    [incident.findings[0].evidence[1], incident.parent_pid, lost],
  ]);
  assert.ok(Math.max(...counter(incident.parent_pid, "threads")) > incident.fork.threads_left_behind.length);
});

testInFolder("tensorpipe-fds: the lost descriptors stand out", () => {
  const incident = exportAndCheck(traceWorkload("tensorpipe-fds"));
  const loss = "LOST 4 of 4 descriptors: at the descriptor limit";
  assert.deepEqual(rows(`select pid, to_pid from arrow where to_name = '${loss}'`), [
    [incident.fd_loss.transfer.from_pid, incident.pid],
  ]);
  assert.deepEqual(column(`select track from mark where name like '%: ${loss}'`), ["Warnings"]);
  assert.equal(counter(incident.pid, "descriptors open")[0], incident.fd_loss.descriptors.open);
});

testInFolder("mpi-device-ptr: processes are named with their ranks", () => {
  const incident = exportAndCheck(traceWorkload("mpi-device-ptr"));
  assert.deepEqual(column("select name from process where name like '%rank %' order by name"), [
    `!! SIGSEGV: rank 1 ${incident.comm}`,
    `rank 0 ${incident.comm}`,
  ]);
});

testInFolder("set-race", () => {
  assert.ok(exportAndCheck(traceRace("set-race")).threads.length > 1);
});

testInFolder("dask-thread: the munmap is on the thread that called it, with its stack", () => {
  const { unmapped } = exportAndCheck(traceRace("dask-thread")).fault;
  assert.deepEqual(column("select tid from mark where category = 'evidence'"), [unmapped.tid]);
  assert.match(argumentsOf("category = 'evidence'", "whole stack").join("\n"), /resize_bytes_cpu/);
});

function callsOn(stream) {
  const track = `CUDA device 0, stream ${stream} (host-side times)`;
  return rows(`select name, extract_arg(arg_set_id, 'debug.tid') from mark where track = '${track}' order by ts`);
}

for (const recorder of ["cupti", "uprobes"]) {
  testInFolder(`CUDA on the doubles, through ${recorder}: a stream's lane has each call once`, () => {
    const traced = traceOnCudaDoubles("stale_stream", recorder);
    const { tid } = exportAndCheck(traced);
    const [{ call, object }] = traced.report.cuda_processes[0].stale_uses;
    const launch = "cuLaunchKernel demo::scale";
    // The driver gives the first stream's handle to the second.
    assert.deepEqual(
      callsOn(call.stream).map(([name, caller]) => [name.replace(" (in flight)", ""), caller]),
      [
        ["cuStreamCreate", tid],
        ["cuStreamDestroy", tid],
        ["cuStreamCreate", tid],
        [launch, tid],
        ["cuStreamDestroy", object.destroyed.tid],
        [launch, tid],
      ],
    );
    const calls = traced.events.flatMap((event) => (event.event === "cuda-call" ? event : (event.recent ?? [])));
    const distinct = new Set(calls.map(({ tid, began }) => `${tid} ${began}`));
    assert.deepEqual(column("select count(*) from mark where track like 'CUDA %'"), [distinct.size]);
    assert.match(argumentsOf("category = 'incident'", "inside")[0], /^cuLaunchKernel/);
  });
}

testInFolder("CUDA on the doubles: a sticky error is an incident and a warning", () => {
  exportAndCheck(traceOnCudaDoubles("sticky_error"), "CUDA_ERROR_ILLEGAL_ADDRESS");
  const failed = column("select name from mark where category = 'cuda-error'");
  assert.deepEqual([...new Set(failed)], ["cuStreamSynchronize = CUDA_ERROR_ILLEGAL_ADDRESS"]);
  assert.deepEqual(column("select count(*) from mark where track = 'Warnings'"), [failed.length]);
});

testInFolder("a live trace writes the export, and keeps the recording of an incident too", () => {
  const { status, stderr } = run(["-o", "live.pftrace", "--", `${buildDir}/tests/programs/fork_with_threads`]);
  const [recording] = fs.readdirSync(".").filter((name) => name !== "live.pftrace" && !name.startsWith("core"));
  assert.match(stderr, /Saved live\.pftrace/);
  assert.notEqual(status, 125);
  const everything = "select ts, dur, name, pid, tid from mark order by 1, 2, 3, 4, 5";
  load("live.pftrace");
  assertIncident(reportOn(recording));
  const live = rows(everything);
  exportAndLoad(recording);
  assert.deepEqual(live, rows(everything));
});

testInFolder("a live trace with no incident leaves only the export", () => {
  assert.equal(run(["-o", "live.pftrace", "--", "sh", "-c", "/bin/true; exit 3"]).status, 3);
  assert.deepEqual(fs.readdirSync("."), ["live.pftrace"]);
  load("live.pftrace");
  assert.deepEqual(column("select name from process where upid > 0 order by upid"), ["sh", "true"]);
});

testInFolder("a live export that cannot be made stops the job from starting", () => {
  const { status, stderr } = run(["-o", "missing/live.pftrace", "--", "touch", "ran"]);
  assert.deepEqual([status, fs.readdirSync(".")], [125, []]);
  assert.match(stderr, /cannot write missing\/live\.pftrace: no such file/);
});
