// What the HTML report says of each kind of incident, beside the text report. page.test.js runs these.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";

import { succeed } from "./harness.js";
import {
  chosenLane,
  columnsOf,
  details,
  evidenceOf,
  golden,
  lane,
  LIGHT_ALARM,
  LIGHT_EVIDENCE,
  testPage,
  topOf,
  written,
} from "./page_harness.js";
import { MS, Scenario } from "./scenario.js";

const LIGHT_CHAINED = [247, 217, 168];
const TALL = { viewport: { width: 1400, height: 1500 } };

const card = (page) => page.locator(".card.incident").first();
const processes = (page) => page.locator("[role=option].process").allTextContents();
const stackHeadings = (page) => page.locator("#stacks > details > summary").allInnerTexts();
const unwrapped = (text) => text.replaceAll(/\s+/g, " ");
const textOn = (...args) => unwrapped(succeed("report", ...args));

/** The card's facts, each as its lines. */
async function factsOn(page) {
  const names = await card(page).locator("dt").allTextContents();
  const values = await card(page).locator("dd").allInnerTexts();
  return Object.fromEntries(names.map((name, i) => [name, values[i].split(/\n+/)]));
}

// Rank 1 is pid 8422, and its loader's worker, pid 8500, waits for a server. Ranks 0 and 2 wait for rank 1. A snapshot
// of 3.2 s was taken once that had lasted 3.7 s.
const inLoader = golden("rank-in-loader");

testPage("a hang starts where its waits began, and each wait has its length", inLoader, async (page) => {
  assert.match(await card(page).innerText(), /no progress for at least 6\.9 s/);
  const band = async (thread) =>
    columnsOf(page, LIGHT_CHAINED, (await topOf(page, new RegExp(`^python3 ${thread}`))) + 3);
  const [marker] = await columnsOf(page, LIGHT_ALARM, (await topOf(page, /^python3 8514/)) + 1);
  const [worker, rank1] = [await band(8500), await band(8422)];
  assert.ok(Math.abs(worker[0] - marker) < 10, "the worker's wait starts at the marker");
  const seconds = (6.9 * (rank1.at(-1) - rank1[0])) / (worker.at(-1) - marker);
  assert.ok(Math.abs(seconds - 3) < 0.15, `rank 1's wait is drawn as ${seconds} s`);

  await lane(page, /^python3 8500/).click();
  assert.match(await details(page), /began before it was recorded, and was still there 6\.88 s after the incident/);
  assert.match(await details(page), /State: waits for data from [\d.:]+; for 6\.9 s/);
});

testPage("a hang's stacks start with its chain, and have each thread once", inLoader, async (page, [file]) => {
  const headings = await stackHeadings(page);
  assert.deepEqual(
    headings.slice(0, 3).map((heading) => /^.*?: waits?/.exec(heading)[0].match(/pid 8500|^Rank 1:|^Ranks 0, 2/)?.[0]),
    ["pid 8500", "Rank 1:", "Ranks 0, 2"],
  );
  for (const heading of headings.slice(0, 4)) assert.ok(textOn(file).includes(heading), heading);
  for (const fold of await page.locator("#stacks > details:not([open]) > summary").elementHandles()) await fold.click();
  const threads = await page.locator("#stacks").getByRole("button").allInnerTexts();
  assert.deepEqual([threads.length, new Set(threads).size], [25, 25]);
});

testPage(
  "a chain can be followed on the timeline, from each wait to the next",
  inLoader,
  async (page) => {
    assert.deepEqual((await processes(page)).slice(0, 4), [
      "rank 1's loader worker · python3 8500",
      "rank 1 · python3 8422",
      "rank 0 · python3 8421",
      "rank 2 · python3 8423",
    ]);
    const words = await written(page);
    assert.ok(words.includes("waits for a batch from the workers of its DataLoader; for at least 3.0 s"));
    assert.deepEqual(
      words.filter((each) => each.startsWith("wait") && !/; for (at least )?[\d.]+ s$/.test(each)),
      [],
    );
    // An arrow passes the row between the worker and rank 1.
    assert.notDeepEqual(
      await columnsOf(page, LIGHT_EVIDENCE, (await topOf(page, "rank 1 · python3 8422")) + 2, 60),
      [],
    );

    await card(page).locator(".step").getByRole("button", { name: "ranks 0, 2" }).click();
    const visited = [await chosenLane(page)];
    const next = page.locator('#details h3:text-is("Waits for") + p button');
    while (visited.length < 5 && (await next.count()) > 0) {
      await next.click();
      visited.push(await chosenLane(page));
    }
    assert.deepEqual(visited, ["python3 8421", "python3 8422", "python3 8500"]);
    assert.match(await details(page), /Holds up\s+rank 1 · python3 8422/);
  },
  TALL,
);

testPage("the last wait of a deadlock leads back to the first", golden("deadlock"), async (page) => {
  await card(page).locator(".step").getByRole("button").last().click();
  assert.match(await chosenLane(page), /27566/);
  await page.locator('#details h3:text-is("Waits for") + p button').click();
  assert.match(await chosenLane(page), /27565/);
});

testPage("of calls that lie together, the one that evidence cites is named", golden("waits-for-gpu"), async (page) => {
  assert.ok((await written(page)).includes("cuLaunchKernel attention_spin"));
});

const sticky = golden("cuda-sticky-error");

testPage("a thread that got a CUDA error is not said to have crashed", sticky, async (page) => {
  assert.deepEqual(await stackHeadings(page), ["Thread 19559 python3: got a CUDA error"]);
  assert.doesNotMatch(await page.locator("main").innerText(), /crashed/);
});

testPage("a recorder that takes over as CUDA starts leaves no gap", sticky, async (page) => {
  assert.equal(await lane(page, /^CUDA/).count(), 3);
  assert.equal(await lane(page, "Gaps in the data").count(), 0);
});

testPage(
  "a process whose CUDA calls were never recorded has a gap",
  () => new Scenario().add("cuda-recorder", 100, 100, { why: "it is off" }).segfault(100).save(),
  async (page) => {
    await lane(page, "Gaps in the data").click();
    await page.keyboard.press("ArrowRight");
    assert.match(await details(page), /^No CUDA calls of process 100 were recorded.*it is off/s);
  },
);

testPage(
  "a CUDA error's card has the user's line, the stream and the GPU, and opens the call",
  sticky,
  async (page) => {
    const facts = await factsOn(page);
    assert.deepEqual(facts["your code"], ["train_step (ruins_a_context.py:16)"]);
    assert.deepEqual(facts.call, ["cuStreamSynchronize(the default stream)"]);
    assert.deepEqual(facts.GPU, ["device 0, context 0x200000000000"]);
    assert.deepEqual(facts["not seen to finish"], ["cuLaunchKernel(bad_store, the default stream), 18 us earlier"]);
    for (const part of ["#details", "#stacks"]) {
      assert.match(await page.locator(`${part} .frame`).first().innerText(), /^cuStreamSynchronize/);
      assert.match(await page.locator(`${part} .frame.own`).first().innerText(), /^train_step/);
      assert.equal((await page.locator(part).innerText()).match(/ffi_call/g).length, 1, "the stack is shown once");
    }
    await evidenceOf(page).first().click();
    assert.match(await chosenLane(page), /^CUDA device 0, default stream/);
    assert.match(
      await details(page),
      /cuStreamSynchronize\(the default stream\).*Result\s+CUDA_ERROR_ILLEGAL_ADDRESS/is,
    );
  },
);

testPage(
  "the CUDA lanes name their calls, their device and the Xid, and the error is a point",
  golden("gpu-xid"),
  async (page) => {
    const words = await written(page);
    for (const name of [
      "cuDevicePrimaryCtxRetain",
      "cuCtxSetCurrent",
      "cuModuleLoadData",
      "cuLaunchKernel bad_store",
      "Xid 31 on GPU 0000:3b:00",
      "CUDA_ERROR_ILLEGAL_ADDRESS",
    ])
      assert.ok(words.includes(name), name);
    assert.equal(await lane(page, /^CUDA device 0, /).count(), 2);
    // This row of pixels lies above the letters, and would cross a box around them.
    const marker = await columnsOf(
      page,
      LIGHT_ALARM,
      (await page.getByRole("option", { selected: true }).boundingBox()).y + 3,
    );
    assert.ok(marker.length > 0 && marker.length < 10, `${marker.length} pixels wide`);
  },
);

testPage(
  "a rank that followed is near the top, with its whole exception",
  golden("rank-raises"),
  async (page, [file]) => {
    const whole = /RuntimeError: \[\S+\] Connection closed by peer \[127\.0\.0\.1\]:\d+/;
    assert.deepEqual(
      (await processes(page)).slice(0, 3).map((name) => name.slice(0, 6)),
      ["rank 0", "rank 1", "rank 2"],
    );
    assert.match((await factsOn(page)).afterwards[0], whole);
    assert.ok((await written(page)).includes("followed with RuntimeError"));
    await lane(page, /^rank 1/).click();
    assert.match(await details(page), /A follower.*ValueError in python3 \(pid 8324, rank 0.*all_reduce/s);
    assert.match(await details(page), whole);

    // The launcher's message has many lines, and this is near its end.
    await card(page).getByRole("button", { name: "pid 8321" }).click();
    await page
      .locator("#details")
      .getByRole("button", { name: /^\d+ more/ })
      .first()
      .click();
    assert.match(await details(page), /Root Cause/);
    assert.match(textOn(file, "--all"), whole);
    assert.match(textOn(file, "--all"), /Root Cause/);
  },
  TALL,
);

testPage(
  "a transfer that arrived only after the crash has the time of its send, on the page and in the text",
  () => {
    const job = new Scenario().fork(100, 200);
    job
      .at(10 * MS)
      .pass("fds-sent", 100, 1)
      .pass("fds-received", 200, 1, { drop: "limit" });
    job.at(20 * MS - 178_000).pass("fds-sent", 200, 2);
    return job
      .at(20 * MS)
      .segfault(200)
      .pass("fds-received", 100, 2)
      .save();
  },
  async (page) => {
    assert.match(await page.locator("#text").textContent(), /-178 us +200 -> 100/);
    await page.getByRole("listbox").focus();
    await page.keyboard.press("ArrowLeft");
    assert.match(await details(page), /^send 1 descriptor.*178 µs before the incident/s);
  },
);

for (const name of ["oom-kill", "more-work", "failed-exit", "last-words"]) {
  testPage(
    `the card of ${name} has the text report's headline, blame and action`,
    golden(name),
    async (page, [file]) => {
      const shown = await card(page).locator("h1, .judgement").allInnerTexts();
      assert.equal(shown.length, 2);
      for (const words of shown) assert.ok(textOn(file).includes(words), words);
    },
  );
}

testPage(
  "equal crashes share a card, whose list of them expands",
  () => {
    const job = new Scenario();
    const stack = job.stack(...Array.from({ length: 60 }, (_, depth) => `function_${depth}`));
    for (let pid = 1000; pid < 1300; pid++)
      job
        .fork(100, pid)
        .at(pid * 10_000 * MS)
        .segfault(pid, { stack });
    return job.fork(100, 2000).segfault(2000, { address: "0x10", stack }).save();
  },
  async (page) => {
    assert.equal(await page.locator(".card.incident").count(), 2);
    assert.match(await card(page).innerText(), /and 299 like it/);
    assert.ok(fs.statSync("report.html").size < 400e3, `${fs.statSync("report.html").size} bytes`);
    for (const more of ["295 more", "195 more", "95 more"])
      await card(page).getByRole("button", { name: more }).click();
    await card(page).getByRole("button", { name: "python 1299" }).click();
    assert.match(await details(page), /^SIGSEGV.*1299.*SIGSEGV in python \(pid 1000\)/s);
  },
);

const rankOn = (i) => new Scenario({ host: `node${i}` }).startRank(200, i);

testPage(
  "of several hosts, the one that failed first leads, and equal failures on the others are folded",
  () => [
    rankOn(0)
      .at(900 * MS)
      .exit(200, 256)
      .save(),
    rankOn(1)
      .at(100 * MS)
      .segfault(200)
      .save(),
    rankOn(2)
      .at(500 * MS)
      .segfault(200)
      .save(),
  ],
  async (page) => {
    const top = await page.locator("#findings").innerText();
    assert.match(top, /^Job 77.*First to fail: rank 1 on node1.*rank 1, job 77.*400 ms later, rank 2.*rank 0, job 77/s);
    assert.deepEqual(await page.getByRole("option", { name: "rank" }).allTextContents(), [
      "rank 1 · python 200 · node1 · job 77",
      "rank 2 · python 200 · node2 · job 77",
      "rank 0 · python 200 · node0 · job 77",
    ]);
  },
);

/** The snapshot of rank-in-loader, as if rank 1 and its worker had run on a host of their own. */
function inLoaderOnTwoHosts() {
  const [header, ...events] = execFileSync("zstdcat", [inLoader()], { encoding: "utf8" }).trim().split("\n");
  return ["node1", "node2"].map((host) => {
    const isHere = ({ pid }) => !pid || [8422, 8500].includes(pid) === (host === "node2");
    const lines = [header.replace("node1", host), ...events.filter((line) => isHere(JSON.parse(line))), ""];
    fs.writeFileSync(`${host}.tgpu`, execFileSync("zstd", ["-q", "-c"], { input: lines.join("\n") }));
    return `${host}.tgpu`;
  });
}

testPage(
  "a hang across hosts is one incident, and its chain leads from host to host",
  inLoaderOnTwoHosts,
  async (page) => {
    assert.equal(await page.locator(".card.incident").count(), 1);
    assert.equal((await written(page)).filter((words) => words === "Hang").length, 1);
    await card(page).locator(".step").getByRole("button").first().click();
    assert.equal(await chosenLane(page), "python3 8421");
    assert.match(await details(page), /Waits for\s+rank 1 · python3 8422 · node2/);
    assert.match((await stackHeadings(page))[2], /^Ranks 0, 2/);
  },
  TALL,
);
