// The HTML report in a browser: how the page works. page_incidents.js has what it says of each kind of incident.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";

import { reportOn, succeed, testsDir } from "./harness.js";
import {
  chosenLane,
  columnsOf,
  DARK_ALARM,
  details,
  evidenceOf,
  golden,
  lane,
  LIGHT_ALARM,
  LIGHT_EVIDENCE,
  LIGHT_TRANSFER,
  painted,
  testPage,
  topOf,
  written,
} from "./page_harness.js";
import "./page_incidents.js";
import { MS, Scenario } from "./scenario.js";

/** A worker joins a thread that the fork left in its parent. */
function lostThread({ threads = 2, name = "loader" } = {}) {
  const job = new Scenario();
  const descriptor = { thread_pointer: "0x7000", join_word: "0x7010", stack: job.stack("grow_pool") };
  job
    .startThread(100, 101, "pool", descriptor)
    .at(200 * MS)
    .fork(100, 200);
  job
    .at(250 * MS)
    .pass("fds-sent", 100, 1)
    .at(270 * MS)
    .pass("fds-received", 200, 1);
  const idle = job.stack("wait_for_work", "thread_main");
  const waiting = Array.from({ length: threads }, (_, i) => [201 + i, name, idle]);
  job.step = 1000;
  for (const [tid] of waiting) job.startThread(200, tid, name);
  job.at(300 * MS).segfault(200, { address: "0x7010", stack: job.stack("join_pool", "main"), waiting, name: "worker" });
  return job
    .at(400 * MS)
    .exit(100, 256, "launcher")
    .save();
}

testPage("the finding is on top, with the crash chosen on the timeline", lostThread, async (page, [file]) => {
  const [{ findings }] = reportOn(file).incidents;
  assert.equal(await page.locator("h1").innerText(), succeed("report", file).split("\n")[0]);
  const top = await page.locator("#findings").innerText();
  for (const words of [findings[0].summary, ...findings[0].evidence, findings[0].advice])
    assert.ok(top.includes(words));
  assert.equal(await chosenLane(page), "worker 200");
  assert.match(await details(page), /^SIGSEGV.*read of 0x7010.*join_pool/s);
  assert.ok((await written(page)).includes("SIGSEGV"));
});

testPage("a click on a thread shows its state at the fault", lostThread, async (page) => {
  await lane(page, "loader 202").click();
  assert.match(await details(page), /^Thread loader 202.*State: waiting in futex.*wait_for_work.*thread_main/s);
  await lane(page, "pool 101").click();
  assert.match(await details(page), /^Thread pool 101.*alive at the incident/s);
});

testPage("a click on evidence shows that event", lostThread, async (page) => {
  const evidence = (name) => page.locator("#findings").getByRole("button", { name });
  await evidence("started thread 101").click();
  assert.equal(await chosenLane(page), "pool 101");
  assert.match(await details(page), /297 ms before the incident.*grow_pool/s);
  await evidence("It was forked").click();
  assert.equal(await chosenLane(page), "launcher 100");
  assert.match(await details(page), /100 ms before the incident/);
});

testPage("only evidence that is on the timeline has a badge, which the legend explains", lostThread, async (page) => {
  assert.deepEqual(await page.locator("#findings .badge").allInnerTexts(), ["1", "2"]);
  assert.equal(await page.locator(".pieces li", { hasText: "The fault address" }).getByRole("button").count(), 0);
  assert.match(await page.locator(".legend").innerText(), /evidence, numbered as above/);
  const words = await written(page);
  assert.ok(words.includes("1") && words.includes("2"));
});

testPage(
  "a click moves nothing, so a second in the same place finds the same lane",
  golden("rank-in-loader"),
  async (page) => {
    const places = () => page.evaluate(() => [scrollY, document.querySelector("#lanes").scrollTop]);
    const clickTwice = async (y) => {
      const [before, chosen] = [await places(), []];
      for (let click = 0; click < 2; click++) {
        await page.mouse.click(100, y);
        chosen.push(await chosenLane(page));
      }
      assert.deepEqual([await places(), chosen[1]], [before, chosen[0]]);
    };
    const { y, height } = await page.locator("#lanes").boundingBox();
    assert.ok(y + height > page.viewportSize().height, "the timeline runs off the screen");
    await clickTwice(y + 50);
    // The last row is partly hidden.
    await page.evaluate(() => scrollTo(0, 300));
    await clickTwice(y + height - 300 - 2);
  },
);

testPage("the focus ring of the lanes lies inside the frame that would cut it off", lostThread, async (page) => {
  await page.getByRole("button", { name: "Zoom out" }).focus();
  await page.keyboard.press("Tab");
  const [style, width, offset] = await page.locator("#lanes:focus-visible").evaluate((lanes) => {
    const { outlineStyle, outlineWidth, outlineOffset } = getComputedStyle(lanes);
    return [outlineStyle, parseFloat(outlineWidth), parseFloat(outlineOffset)];
  });
  assert.deepEqual([style, width, width + offset], ["solid", 2, 0]);
});

testPage("it zooms and pans, and a click on an event leads along its arrow", lostThread, async (page) => {
  const y = (await page.getByRole("option", { selected: true }).boundingBox()).y + 4;
  const receipt = async () => (await columnsOf(page, LIGHT_TRANSFER, y))[0];
  const [crash] = await columnsOf(page, LIGHT_ALARM, y);
  const first = await receipt();
  await page.getByRole("button", { name: "Zoom in" }).click();
  const zoomed = await receipt();
  assert.ok(Math.abs(crash - zoomed - 2 * (crash - first)) <= 3, `${crash} ${first} ${zoomed}`);
  await page.mouse.move(600, y);
  await page.mouse.down();
  await page.mouse.move(550, y);
  await page.mouse.up();
  assert.ok(Math.abs((await receipt()) - (zoomed - 50)) <= 1);

  await page.mouse.click(await receipt(), y + 6);
  assert.match(await details(page), /^receive 1 descriptor.*fd 5: memfd:1/s);
  await page.locator("#details").getByRole("button", { name: "send 1 descriptor" }).click();
  assert.equal(await chosenLane(page), "launcher 100");
});

testPage("the keyboard reaches the evidence, the lanes and their events", lostThread, async (page) => {
  const tabTo = async (locator) => {
    for (let tabs = 0; !(await locator.evaluate((wanted) => wanted === document.activeElement)); tabs++) {
      assert.ok(tabs < 20);
      await page.keyboard.press("Tab");
    }
  };
  await tabTo(page.locator("#findings").getByRole("button", { name: "started thread 101" }));
  await page.keyboard.press("Enter");
  assert.equal(await chosenLane(page), "pool 101");
  await tabTo(page.getByRole("listbox"));
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("ArrowRight");
  assert.match(await details(page), /^start thread.*Thread launcher 100/s);
  await page.keyboard.press("f");
  await page.keyboard.press("ArrowDown");
  assert.match(await details(page), /^Thread loader 201.*waiting in futex/s);
});

testPage("the process tree nests, and equal stacks are folded", lostThread, async (page) => {
  await page.locator("#tree li li").getByRole("button", { name: "worker 200" }).click();
  assert.match(await details(page), /^Process worker 200.*SIGSEGV/s);
  assert.deepEqual(await page.locator("#stacks > details > summary strong").allTextContents(), [
    "Thread 200 worker: crashed",
    "2 threads (201 loader, 202 loader): waiting in futex",
  ]);
});

testPage("a fold has its content as soon as it is open, also when a key opens it", lostThread, async (page) => {
  const heading = page.locator("#stacks > details:not([open]) > summary");
  const textOnOpening = (summary) => {
    summary.click();
    return summary.parentElement.textContent;
  };
  assert.match(await heading.evaluate(textOnOpening), /wait_for_work/);
  await page.reload();
  await heading.press("Enter");
  assert.match(await page.locator("#stacks").innerText(), /wait_for_work/);
});

testPage("the button copies the text report", lostThread, async (page, files) => {
  await page.getByRole("button", { name: "Copy the text report" }).click();
  await page.getByText("Copied.").waitFor();
  await page.evaluate(() => document.body.appendChild(document.createElement("textarea")).focus());
  await page.keyboard.press("Control+v");
  assert.equal(await page.locator("textarea").inputValue(), succeed("report", ...files));
});

testPage(
  "it follows the system's dark theme until it is switched",
  lostThread,
  async (page) => {
    const look = async (alarm) => [
      await page.evaluate(() => getComputedStyle(document.body).backgroundColor),
      (await columnsOf(page, alarm, (await topOf(page, "pool 101")) + 1)).length,
    ];
    assert.deepEqual(await look(DARK_ALARM), ["rgb(20, 23, 28)", 1]);
    await page.getByRole("button", { name: "Light or dark" }).click();
    assert.deepEqual(await look(LIGHT_ALARM), ["rgb(255, 255, 255)", 1]);
  },
  { colorScheme: "dark" },
);

for (const name of ["</script><b>", "<!--<script>", '"@data@" <img src=x>']) {
  testPage(
    `a thread named ${name} stays text`,
    () => lostThread({ threads: 1, name }),
    async (page) => {
      await lane(page, `${name} 201`).click();
      for (const part of ["#details", "#stacks", "#text"])
        assert.ok((await page.locator(part).textContent()).includes(name), part);
      assert.equal(await page.locator("b, img").count(), 0);
      assert.equal(await page.locator("script").count(), 2);
    },
  );
}

testPage(
  "of 1,000 threads, only those in view are in the document, and the last can be reached",
  () => lostThread({ threads: 1000 }),
  async (page) => {
    await page.getByRole("listbox").focus();
    await page.keyboard.press("End");
    await lane(page, "loader 1200").click();
    assert.match(await details(page), /^Thread loader 1200.*waiting in futex/s);
    assert.ok((await page.locator("body *").count()) < 400);
    assert.ok(fs.statSync("report.html").size < 1e6);
  },
);

testPage(
  "a recording with no incident has a page too",
  () => new Scenario().save(),
  async (page) => {
    assert.equal(await page.locator("h1").innerText(), "No incident was recorded.");
    await lane(page, "launcher 100").last().click();
    assert.match(await details(page), /There was no incident/);
  },
);

testPage(
  "a recording with too many events says how many are left out",
  () => {
    const job = new Scenario({ step: 1000 });
    for (let i = 0; i < 100_010; i++) job.add("signal", 100, 100, { number: 14, code: 128 });
    return job.segfault(100).save();
  },
  async (page) => {
    assert.match(await page.locator("#findings").innerText(), /^SIGSEGV.*leaves out the 11 oldest routine events/s);
  },
);

testPage(
  "a real recording has lanes for its CUDA streams",
  () => `${testsDir}/recordings/format-1.tgpu`,
  async (page, files) => {
    const { incidents } = reportOn(...files);
    assert.match(await page.locator("h1").innerText(), new RegExp(`pid ${incidents[0].pid}`));
    await lane(page, /^CUDA .*stream .* \(host-side times\)/)
      .first()
      .click();
    await page.keyboard.press("ArrowRight");
    assert.match(await details(page), /^cuStreamCreate/);
  },
  { viewport: { width: 1400, height: 2400 } },
);

testPage(
  "a hang's chain is drawn as steps, and its cycle leads back",
  () => path.join(testsDir, "golden/recordings/deadlock.tgpu"),
  async (page) => {
    const steps = await page.getByRole("list", { name: "The chain of waits" }).locator(".step").allInnerTexts();
    assert.equal(steps.length, 2);
    assert.match(steps[0], /waits for the lock `metrics`.*save_checkpoint/s);
    assert.match(steps[1], /logger.*waits for the lock `weights`.*log_metrics/s);
    assert.match(await page.locator(".chain .back").innerText(), /and back to python3/);
  },
);

async function isOnScreen(page, selector) {
  const { y, height } = await page.locator(selector).boundingBox();
  return y >= -1 && y + height <= page.viewportSize().height + 1;
}

testPage("a hang opens with every process of its chain on top", golden("process-stopped"), async (page) => {
  const steps = await page.getByRole("list", { name: "The chain of waits" }).locator(".step").allInnerTexts();
  const pids = steps.map((step) => step.match(/pid (\d+)/)[1]);
  const processes = await page.locator("[role=option].process").allInnerTexts();
  const first = processes.slice(0, pids.length).map((name) => name.match(/(\d+)$/)[1]);
  assert.equal(pids.length, 2);
  assert.deepEqual(first.sort(), pids.sort());
});

testPage("only a process whose fork is not drawn began before it was recorded", golden("no-cause"), async (page) => {
  await page.locator("#tree").getByRole("button").first().click();
  assert.match(await details(page), /before it was recorded/);
});

testPage("a forked process did not begin before it was recorded", golden("memory-lost-in-fork"), async (page) => {
  await page.locator("#tree li li").getByRole("button").first().click();
  assert.doesNotMatch(await details(page), /before it was recorded/);
});

testPage("the card has the command, the user's line and who followed", golden("mapped-file-changed"), async (page) => {
  assert.match(
    await page.locator("#findings .facts").innerText(),
    /^Command.*serve\.py.*Your code\s+compress \(serve\.py:19\).*Afterwards.*run\.sh exited with status 139/s,
  );
  assert.match(await page.locator("#details .frame.own").first().innerText(), /^compress/);
});

testPage("evidence leads to the transfer under it, and on to its send", golden("fds-dropped"), async (page) => {
  await evidenceOf(page).first().click();
  await page
    .locator("#details")
    .getByRole("button", { name: /^send / })
    .click();
  assert.match(await details(page), /^send /);
});

testPage("a click on an event's name chooses the event", golden("fds-dropped"), async (page) => {
  const y = (await page.getByRole("option", { selected: true }).boundingBox()).y + 4;
  await page.mouse.click((await columnsOf(page, LIGHT_EVIDENCE, y))[0] + 50, y + 6);
  assert.match(await details(page), /^LOST \d/);
});

testPage("after a click on evidence the keys work, and a second click still points", lostThread, async (page) => {
  for (let click = 0; click < 2; click++) {
    await page.evaluate(() => document.getAnimations().forEach((animation) => animation.cancel()));
    await page.evaluate(() => (document.querySelector("#beacon").style.left = ""));
    await evidenceOf(page).filter({ hasText: "started thread 101" }).click();
    assert.notEqual(await page.locator("#beacon").evaluate(({ style }) => style.left), "");
  }
  await page.keyboard.press("ArrowDown");
  assert.equal(await chosenLane(page), "launcher 100");
});

testPage(
  "a later incident comes into view, with times counted from it",
  () =>
    new Scenario()
      .fork(100, 200)
      .fork(100, 300)
      .at(100 * MS)
      .segfault(200)
      .at(90_000 * MS)
      .segfault(300, { address: "0x10" })
      .save(),
  async (page) => {
    await page.locator("#findings h2.failed").click();
    await page.getByRole("button", { name: "Show on the timeline" }).last().click();
    assert.match(await details(page), /300, at incident 2/);
  },
);

testPage("the time axis pans and zooms", lostThread, async (page) => {
  const y = (await page.getByRole("option", { selected: true }).boundingBox()).y + 4;
  const gap = async () => (await columnsOf(page, LIGHT_ALARM, y))[0] - (await columnsOf(page, LIGHT_TRANSFER, y))[0];
  const [before, [crash]] = [await gap(), await columnsOf(page, LIGHT_ALARM, y)];
  const axis = (await page.locator("#axis").boundingBox()).y + 10;
  await page.mouse.move(crash, axis);
  await page.mouse.wheel(0, -200);
  await painted(page);
  assert.ok((await gap()) > 1.5 * before);
  const [zoomed] = await columnsOf(page, LIGHT_ALARM, y);
  await page.mouse.down();
  await page.mouse.move(crash - 50, axis);
  await page.mouse.up();
  assert.ok(Math.abs((await columnsOf(page, LIGHT_ALARM, y))[0] - (zoomed - 50)) <= 1);
});

testPage(
  "in a narrow window, a click on a thread brings its details into view",
  lostThread,
  async (page) => {
    await lane(page, "loader 202").click();
    assert.ok(await isOnScreen(page, "#details"));
  },
  { viewport: { width: 700, height: 800 } },
);

testPage("with no clipboard, the hint is on the screen and then goes", lostThread, async (page) => {
  await page.evaluate(() => (navigator.clipboard.writeText = () => Promise.reject(new Error("refused"))));
  const hintSeen = page.waitForFunction(() => {
    const { top, height } = document.querySelector("#status").getBoundingClientRect();
    return height > 0 && top >= 0 && scrollY > 0;
  });
  await page.getByRole("button", { name: "Copy the text report" }).click();
  await hintSeen;
  await page.getByText("copy it with the keyboard").waitFor({ state: "hidden" });
});
