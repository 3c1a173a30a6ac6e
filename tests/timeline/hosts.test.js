// Jobs that span hosts, from made-up recordings. Each host has its own uptime, and all use the same pids.
import assert from "node:assert/strict";

import { reportOn, succeed, testInFolder } from "./harness.js";
import { EPOCH, MS, SIGKILL, Scenario } from "./scenario.js";
import { column, exportAndLoad, rows } from "./trace_processor.js";

const EXIT_1 = 256;

/** Host `index` starts its trace a millisecond after the one before. `when` is the time on the wall, from EPOCH. */
function host(index, { job, ranks = [index] } = {}) {
  const scenario = new Scenario({ host: `node${index}`, uptime: (5000 - index * 7) * 1000 * MS, delay: index * MS });
  ranks.forEach((rank, i) => scenario.startRank(200 + i, rank, job));
  return Object.assign(scenario, { when: (time) => scenario.at((time - index) * MS) });
}

const textOn = (...args) =>
  succeed("report", ...args)
    .replaceAll(/\n +(?=[a-z(])/g, " ")
    .replace(/\s+/g, " ");
const ranksOf = (list) => list.map(({ rank }) => rank);

testInFolder("64 hosts merge, and the rank that failed first is named", () => {
  const files = Array.from({ length: 64 }, (_, i) => {
    const node = host(i).pass("fds-sent", 100, 1).pass("fds-received", 200, 1);
    return (i === 41 ? node.when(1000).segfault(200) : node.when(1300 + i).exit(200, EXIT_1)).save();
  });
  const text = textOn(...files);
  assert.match(text, /^Job 77: 64 ranks on 64 hosts. First to fail: rank 41 on node41, with SIGSEGV .*, 300 ms/);
  assert.match(text, /assumes that the hosts' clocks agree within 50 ms/);
  assert.equal(/ (node\d+), \d{4}-/.exec(text)[1], "node41");

  const { jobs, fd_transfers, incidents } = reportOn(...files);
  assert.equal(jobs.length, 1);
  assert.deepEqual(jobs[0].first_failure, {
    ...{ rank: 41, host: "node41", recording: 41 },
    failure: {
      time: 1800000001,
      pid: 200,
      comm: "python",
      how: "SIGSEGV",
      incident: true,
      followed: false,
      finding: "null-pointer",
    },
  });
  assert.deepEqual(ranksOf(jobs[0].ranks).slice(0, 3), [41, 0, 1]);
  assert.equal(incidents[0].recording, 41);
  assert.equal(new Set(fd_transfers.map((transfer) => transfer.host)).size, 64);

  exportAndLoad(...files);
  assert.deepEqual(rows("select count(*), count(distinct pid) from process where upid > 0"), [[128, 128]]);
  assert.deepEqual(
    rows("select name, pid from process where name like '% node41 python' or name like '% node0 python' order by 1"),
    [
      ["!! Exit 1: job 77 rank 0 node0 python", 200],
      ["!! SIGSEGV: job 77 rank 41 node41 python", 410_000_200],
    ],
  );
  assert.deepEqual(column(`select min(ts - ${EPOCH}) / ${MS} from mark where category = 'incident'`), [1000]);
  assert.deepEqual(column(`select max(ts - ${EPOCH}) / ${MS} from mark where name = 'exit 1'`), [1363]);
  assert.deepEqual(rows("select to_pid - pid, count(*) from arrow where category = 'transfer' group by 1"), [
    [100, 64],
  ]);
  assert.match(column("select name from mark where track = 'First failure'")[0], /^First to fail: rank 41 on node41/);
});

testInFolder("pids stay apart past the recordings whose number fits in front of them", () => {
  const files = Array.from({ length: 220 }, (_, i) => host(i).startThread(200, 201).save());
  exportAndLoad(...files);
  assert.deepEqual(rows("select count(*), count(distinct tid), count(distinct upid) from thread where tid > 0"), [
    [660, 660, 440],
  ]);
});

testInFolder("failures closer than the clocks can tell are given no order", () => {
  const files = [
    host(0).when(120).segfault(200).save(),
    host(1).when(100).segfault(200).save(),
    host(2).when(900).exit(200, EXIT_1).save(),
  ];
  const text = textOn(...files);
  assert.match(text, /cannot tell which failed first: rank 1 on node1 and rank 0 on node0 failed within 20 ms/);
  assert.doesNotMatch(text, /First to fail/);
  const [job] = reportOn(...files).jobs;
  assert.deepEqual([job.first_failure, ranksOf(job.too_close_to_tell)], [null, [1, 0]]);
  exportAndLoad(...files);
  assert.match(column("select name from mark where track = 'First failure'")[0], /cannot tell which failed first/);

  assert.equal(reportOn(...files, "--clock-error", "5ms").jobs[0].first_failure.rank, 1);
  assert.deepEqual(ranksOf(reportOn(...files, "--clock-error", "1s").jobs[0].too_close_to_tell), [1, 0, 2]);
});

testInFolder("ranks of one recording share a clock", () => {
  const files = [
    host(0, { ranks: [0, 1] })
      .when(100)
      .segfault(201)
      .segfault(200)
      .save(),
    host(2).when(200).exit(200).save(),
  ];
  assert.match(textOn(...files), /First to fail: rank 1 on node0, .*, 2\.0 ms before the next/);
});

testInFolder("a rank that exits with an error can be first, and its helpers' statuses do not count", () => {
  const helped = host(0).fork(200, 300).exit(300, EXIT_1).when(900).signal(100, 200, SIGKILL).exit(200, SIGKILL);
  const text = textOn(helped.save(), host(1).when(500).exit(200, EXIT_1).save());
  assert.match(text, /First to fail: rank 1 on node1, with exit 1 in python \(pid 200\), 401 ms before/);
  assert.match(text, /An exit is timed when the process ended/);
});

testInFolder("what was not recorded is said", () => {
  const stoppedEarly = host(1).add("lost", 0, 0, { source: "event-ring", total: 1 }).save();
  const files = [host(0).when(500).segfault(200).save(), stoppedEarly, host(4).when(900).exit(200, EXIT_1).save()];
  const text = textOn(...files);
  assert.match(text, /First to fail of those recorded: rank 0/);
  assert.match(text, /No recording covers rank 1 on node1 at that moment/);
  assert.match(text, /lack 2 ranks of the job/);
  assert.match(text, /Events were lost/);
});

testInFolder("jobs are kept apart, and a copy of a recording is no second rank", () => {
  const early = host(2, { job: "88", ranks: [0] })
    .when(100)
    .segfault(200);
  const files = [
    host(0).when(700).segfault(200).save(),
    host(1).when(900).exit(200).save(),
    early.save(),
    early.save("copy.tgpu"),
  ];
  const jobs = reportOn(...files).jobs.map((job) => [job.job_id, job.first_failure.host, job.ranks.length]);
  assert.deepEqual(jobs, [
    ["88", "node2", 1],
    ["77", "node0", 2],
  ]);
});

testInFolder("with no ranks, the host is named", () => {
  const files = [
    host(0, { ranks: [] }).when(700).exit(100, EXIT_1).save(),
    host(1, { ranks: [] }).when(100).segfault(100).save(),
  ];
  assert.match(textOn(...files), /^A job with no id: .* on 2 hosts. First to fail: process 100 on node1/);
});
