// The Perfetto export of made-up recordings, for the cases that a real job does not give on demand.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";

import { reportOn, run, succeed, testInFolder, testsDir, traceGpu } from "./harness.js";
import { EPOCH, MS, SIGKILL, SIGTERM, Scenario } from "./scenario.js";
import { argumentsOf, column, exportAndLoad, load, rows } from "./trace_processor.js";

/** The start and the length of each, in milliseconds of the trace. */
const spans = (where, what = "name") =>
  rows(`select ${what}, (ts - ${EPOCH}) / ${MS}, dur / ${MS} from mark where ${where} order by ts, id`);

testInFolder("lives have their times and last names, and a reused pid or tid is another process or thread", () => {
  const job = new Scenario();
  job.at(10 * MS).startRank(200, 3);
  job.startThread(200, 201).add("rename", 200, 201, { name: "loader" }).add("thread-exit", 200, 201);
  job.startThread(200, 201, "second").exit(200);
  job.fork(100, 200, "again").exit(200, 256, "again");
  exportAndLoad(job.save());
  assert.deepEqual(rows("select pid, name from process where upid > 0 order by upid"), [
    [100, "launcher"],
    [200, "rank 3 python"],
    [200, "again"],
  ]);
  assert.deepEqual(column("select name from thread where tid = 201 order by utid"), ["loader", "second"]);
  assert.deepEqual(spans("category = 'thread' and pid = 200"), [
    ["python", 10, 6],
    ["loader", 12, 2],
    ["second", 15, 1],
    ["again", 17, 1],
  ]);
  assert.deepEqual(column("select value from counter order by ts"), [1, 2, 1, 2, 0]);
  assert.deepEqual(spans("category = 'exit'"), [["exit 1", 18, 0]]);
});

testInFolder("an arrow goes from sender to receiver, whichever end is recorded first", () => {
  const job = new Scenario().fork(100, 200);
  job.pass("fds-sent", 100, 1).pass("fds-received", 200, 1);
  job.pass("fds-received", 100, 2).pass("fds-sent", 200, 2);
  job.pass("fds-sent", 100, 3).pass("fds-received", 200, 4);
  job.signal(100, 200, SIGTERM).signal(999, 200, SIGTERM).signal(200, 999, SIGTERM);
  exportAndLoad(job.save());
  assert.deepEqual(rows("select name, pid, to_name, to_pid from arrow where category != 'fork' order by 1, 2"), [
    ["send 1 descriptor", 100, "receive 1 descriptor", 200],
    ["send 1 descriptor", 200, "receive 1 descriptor", 100],
    ["send SIGTERM", 100, "get SIGTERM", 200],
  ]);
  assert.deepEqual(argumentsOf("name = 'get SIGTERM'", "from"), ["100 sender", "999 sender"]);
});

testInFolder("gaps and Xids have lanes at the top, and a checkpoint breaks no life", () => {
  const job = new Scenario().fork(100, 200).fork(100, 300);
  const origin = (started) => ({ started });
  const survivor = { key: { pid: 200, started: job.now - MS }, name: "worker" };
  survivor.threads = [{ tid: 200, name: "worker", origin: origin(survivor.key.started) }];
  const xid = { gpu: "0000:3b:00", code: 79, first: job.next, last: job.next, count: 1 };
  job.add("xid", 0, 0, xid).add("lost", 0, 0, { source: "event-ring", total: 4 });
  job.at(50 * MS).add("checkpoint", 0, 0, { skipped_events: 9 });
  job.add("lost", 0, 0, { source: "event-ring", total: 4 }).add("xid", 0, 0, xid);
  job
    .add("process-state", 200, 0, { process: survivor })
    .at(60 * MS)
    .exit(200);
  const { status, stderr } = run(["export", job.save("cut.tgpu", { cut: true }), "-o", "out.pftrace"]);
  assert.equal(status, 0);
  assert.match(stderr, /cut\.tgpu is cut short after line 12; the export covers what comes before/);
  load("out.pftrace");
  assert.deepEqual(spans("track = 'Gaps in the data'"), [
    ["LOST 4 events (event-ring)", 6, 0],
    ["9 events left the window before they were saved", 6, 44],
    ["The recording is cut short after line 12", 60, 0],
  ]);
  assert.deepEqual(spans("track = 'Warnings'"), [["Xid 79 on GPU 0000:3b:00", 5, 0]]);
  assert.deepEqual(spans("category = 'thread' and pid > 100", "pid"), [
    [200, 3, 57],
    [300, 4, 46],
  ]);
});

testInFolder("calls that overlap on one stream keep their lengths, and device memory is counted", () => {
  const job = new Scenario().startThread(100, 101);
  const call = (tid, name, length, fields) =>
    job.add("cuda-call", 100, tid, {
      ...{ name, progress: "returned", began: job.next, ended: job.next + length, result: 0, context: "0xc0" },
      ...fields,
    });
  const wait = { verb: "synchronize", kind: "stream", stream: "0x50" };
  call(100, "cuStreamSynchronize", 2 * MS, wait);
  call(101, "cuStreamSynchronize", 5 * MS, wait);
  job.at(20 * MS);
  call(100, "cuCtxCreate", 0, { verb: "make", kind: "context", object: "0xc0" });
  for (const [address, size] of Object.entries({ "0x1000": 100, "0x2000": 20, "0x3000": 3 }))
    call(100, "cuMemAlloc", 0, { verb: "make", kind: "device-memory", address, size });
  call(100, "cuMemAllocHost", 0, { verb: "make", kind: "pinned-memory", address: "0x4000", size: 7 });
  call(100, "cuMemFree", 0, { verb: "destroy", kind: "device-memory", address: "0x2000" });
  call(100, "cuCtxDestroy", 0, { verb: "destroy", kind: "context", object: "0xc0" });
  exportAndLoad(job.save());
  assert.deepEqual(spans("track = 'CUDA stream 0x50 (host-side times)'", "extract_arg(arg_set_id, 'debug.tid')"), [
    [100, 4, 2],
    [101, 5, 5],
  ]);
  assert.equal(spans("track = 'CUDA context 0xc0 (host-side times)'").length, 7);
  const memory = "select value from counter join counter_track t on t.id = track_id where name = 'device memory'";
  assert.deepEqual(column(`${memory} order by ts`), [0, 100, 120, 123, 103, 0]);
});

testInFolder("a long recording, of which the export forgets most, gives the findings of the report", () => {
  const job = new Scenario({ step: 1000 });
  const churn = (first) => {
    for (let id = first; id < first + 6000; id++) {
      job.fork(100, id).pass("fds-sent", 100, id).pass("fds-received", id, id).exit(id, 0, `tool-${id}`);
      job.startThread(100, id + 500_000, `pool-${id}`).add("thread-exit", 100, id + 500_000);
    }
  };
  job.startRank(200, 0).startRank(300, 1).pass("fds-sent", 100, 1).pass("fds-received", 200, 1, { drop: "limit" });
  job.segfault(300);
  churn(10_000);
  job.segfault(200);
  job.startRank(400, 0, "other").fork(100, 99).signal(99, 400, SIGKILL).exit(400, SIGKILL);
  churn(20_000);
  const file = job.save();
  exportAndLoad(file);
  const { incidents } = reportOn(file);
  assert.deepEqual(
    incidents.map(({ pid }) => pid),
    [300, 200, 400],
  );
  assert.match(incidents[1].findings.find(({ id }) => id === "fds-dropped").evidence[0], /^Process 100 sent/);
  for (const { pid, findings } of incidents) {
    const marker = `category = 'incident' and pid = ${pid}`;
    findings.forEach(({ id, evidence }, i) => {
      assert.deepEqual(argumentsOf(marker, i > 0 ? `finding ${i + 1}` : "finding"), [id]);
      assert.deepEqual(argumentsOf(marker, i > 0 ? `evidence ${i + 1}` : "evidence"), evidence);
    });
  }
  assert.deepEqual(rows("select category, count(*) from arrow group by 1"), [
    ["evidence", 1],
    ["fork", 12_004],
    ["signal", 1],
    ["start", 12_000],
    ["summary", 3],
    ["transfer", 12_001],
  ]);
  // There are more names than are interned at a time.
  assert.deepEqual(column("select count(*) from mark where name = 'pool-' || (tid - 500000)"), [12_000]);
  assert.deepEqual(column("select count(*) from mark where name = 'tool-' || pid"), [12_000]);
});

testInFolder("the sample of format 1 exports, even with its events dropped or out of order", () => {
  const sample = `${testsDir}/recordings/format-1.tgpu`;
  exportAndLoad(sample);
  assert.equal(column("select id from mark where category = 'incident'").length, reportOn(sample).incidents.length);

  const [header, ...lines] = execFileSync("zstdcat", [sample], { encoding: "utf8" }).trim().split("\n");
  let seed = 1;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  for (let round = 0; round < 20; round++) {
    const placed = lines.map((line, i) => [i + random() * round ** 3, line]).filter(() => random() > round / 40);
    const input = [header, ...placed.sort(([a], [b]) => a - b).map(([, line]) => line), ""].join("\n");
    fs.writeFileSync("mixed.tgpu", execFileSync("zstd", ["-c"], { input }));
    assert.equal(run(["export", "mixed.tgpu", "-o", "mixed.pftrace"]).status, 0, `round ${round}`);
    assert.equal(run(["report", "mixed.tgpu", "--html", "mixed.html"]).status, 0, `round ${round}`);
  }
});

for (const [command, flag] of [
  ["export", "-o"],
  ["report", "--html"],
]) {
  testInFolder(`${command} ${flag} says what is wrong, and loses nothing`, () => {
    const file = new Scenario().segfault(100).save("a.tgpu");
    fs.copyFileSync(file, "copy");
    fs.symlinkSync(file, "link");
    fs.writeFileSync("text", "not a recording");
    fs.writeFileSync("old", "an earlier result");
    const folder = () => fs.readdirSync(".").map((name) => [name, fs.readFileSync(name, "latin1")]);
    const before = folder();
    const assertFails = (args, status, message) => {
      const outcome = run([command, ...args]);
      assert.match(outcome.stderr, message);
      assert.deepEqual([outcome.status, folder()], [status, before]);
    };
    assertFails([file, flag, file], 1, /cannot write a\.tgpu: it is a recording/);
    assertFails([file, flag, "copy"], 1, /cannot write copy: it is a recording/);
    assertFails([file, flag, "link"], 1, /cannot write link: it is a symbolic link/);
    assertFails([file, flag, "missing/out"], 1, /cannot write missing\/out: no such file or directory/);
    assertFails([file, flag, "."], 1, /cannot write \.: is a directory/);
    assertFails([file, flag, "/dev/full"], 1, /cannot write \/dev\/full: no space left/);
    assertFails([file, "text", flag, "old"], 1, /cannot read text: it is not a trace-gpu recording/);
    assertFails([file, "missing", flag, "old"], 1, /cannot read missing: no such file/);
    assertFails([file, flag, ""], 2, /the path is empty/);
    assertFails([file, flag, "old", "--clock-error", "soon"], 2, /"soon" is not a duration/);
    assertFails(command === "export" ? [file] : [file, flag, "old", "--json"], 2, /--output is required|choose one/);

    const limited = spawnSync("prlimit", ["--fsize=100", traceGpu, command, file, flag, "old"], { encoding: "utf8" });
    assert.match(limited.stderr, /cannot write old: file too large/);
    assert.deepEqual([limited.status, folder()], [1, before]);

    succeed(command, file, flag, "old");
    assert.equal(fs.statSync("old").mode & 0o777, 0o600);
    const twice = run([command, file, "link", flag, "twice"]);
    assert.match(twice.stderr, /link is the same file as a\.tgpu; it is read once/);
    assert.deepEqual(fs.readFileSync("twice"), fs.readFileSync("old"));
  });
}

testInFolder(
  "a hang that is older than its snapshot has waits of their own length, inside their threads' lives",
  () => {
    exportAndLoad(`${testsDir}/golden/recordings/rank-in-loader.tgpu`);
    const sinceHang = "(ts - (select ts from mark where category = 'incident')) / 100000000";
    const spans = `select tid, category, ${sinceHang}, dur / 100000000 from mark`;
    assert.deepEqual(rows(`${spans} where tid in (8422, 8500) and category in ('thread', 'state') order by 1, 2`), [
      [8422, "state", 38, 30],
      [8422, "thread", 0, 68],
      [8500, "state", 0, 68],
      [8500, "thread", 0, 68],
    ]);
    assert.deepEqual(rows("select tid, to_tid from arrow where category = 'chain' order by 1"), [
      [8421, 8422],
      [8422, 8500],
    ]);
    assert.deepEqual(column("select name from process where pid = 8500"), ["!! Hang: rank 1's loader worker python3"]);
  },
);
