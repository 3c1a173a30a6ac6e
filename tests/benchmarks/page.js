#!/usr/bin/env node
// page.js [THREADS]: how long the HTML report takes to open, and to show a frame while it is scrolled and zoomed.
// Needs a build and scripts/install-timeline-tools.
import fs from "node:fs";
import os from "node:os";

import { launchChromium } from "../timeline/browser.js";
import { succeed } from "../timeline/harness.js";
import { Scenario } from "../timeline/scenario.js";

const threads = Number(process.argv[2] ?? 1000);
const SIGNALS_EACH = 20;
const FRAMES = 600;

function record(file) {
  const job = new Scenario({ step: 50_000 });
  const tids = Array.from({ length: threads }, (_, i) => 1000 + i);
  for (const tid of tids) job.startThread(100, tid, `pool-${tid}`);
  const context = { pid: 100, tid: 100, name: "launcher" };
  for (let round = 0; round < SIGNALS_EACH; round++) {
    for (const tid of tids) job.add("signal", 100, tid, { number: 10, context });
  }
  const stack = job.stack(...Array.from({ length: 30 }, (_, depth) => `function_${depth}`));
  return job.segfault(100, { stack, waiting: tids.map((tid) => [tid, `pool-${tid}`, stack]) }).save(file);
}

/** Runs in the page. Returns the milliseconds between frames. */
async function scrollAndZoom(frames) {
  const lanes = document.getElementById("lanes");
  const gaps = [];
  let last = await new Promise(requestAnimationFrame);
  for (let frame = 0; frame < frames; frame++) {
    lanes.scrollTop = (lanes.scrollHeight * frame) / frames;
    lanes.dispatchEvent(new WheelEvent("wheel", { ctrlKey: true, clientX: 600, deltaY: frame % 100 < 50 ? -20 : 20 }));
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}

const folder = fs.mkdtempSync(`${os.tmpdir()}/trace-gpu-benchmark-`);
const browser = await launchChromium();
try {
  succeed("report", record(`${folder}/job.tgpu`), "--html", `${folder}/report.html`);
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  await page.goto(`file://${folder}/report.html`);
  const opened = await page.evaluate(() => new Promise(requestAnimationFrame).then(() => performance.now()));
  await page.getByRole("button", { name: "Whole trace" }).click();
  const gaps = (await page.evaluate(scrollAndZoom, FRAMES)).sort((a, b) => a - b);
  const megabytes = fs.statSync(`${folder}/report.html`).size / 1e6;
  console.log(`${threads} threads, ${megabytes.toFixed(1)} MB: opens in ${opened.toFixed(0)} ms`);
  const [median, slow, slowest] = [0.5, 0.95, 1].map((share) => gaps[Math.ceil(share * FRAMES) - 1].toFixed(1));
  console.log(`between frames: median ${median} ms, 95th percentile ${slow} ms, longest ${slowest} ms`);
} finally {
  await browser.close();
  fs.rmSync(folder, { recursive: true });
}
