// Opens HTML reports in one browser, which is Chromium unless TRACE_GPU_BROWSER is "firefox", and reads what they show.
import assert from "node:assert/strict";
import path from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";

import { launchChromium, launchFirefox } from "./browser.js";
import { succeed, testInFolder, testsDir } from "./harness.js";

export const LIGHT_ALARM = [200, 32, 26];
export const DARK_ALARM = [255, 123, 114];
export const LIGHT_EVIDENCE = [168, 90, 0];
export const LIGHT_TRANSFER = [10, 127, 108];

const inFirefox = process.env.TRACE_GPU_BROWSER === "firefox";
const browser = await (inFirefox ? launchFirefox() : launchChromium());
after(() => browser.close());

/** Runs in the page, and keeps the words of the latest picture in `written`. */
function noteWhatIsWritten() {
  const { prototype } = CanvasRenderingContext2D;
  const { reset, fillText } = prototype;
  prototype.reset = function () {
    window.written = [];
    reset.call(this);
  };
  prototype.fillText = function (text, x, y) {
    window.written.push(text);
    fillText.call(this, text, x, y);
  };
}

/** Runs `body` on the page of the recordings. It must raise no error, and ask for nothing but itself. */
export function testPage(name, makeRecordings, body, options = {}) {
  testInFolder(name, async (context) => {
    if (inFirefox && options.colorScheme) return context.skip("Playwright cannot set the system's theme in Firefox");
    const files = [makeRecordings()].flat();
    assert.equal(succeed("report", ...files, "--html", "report.html"), "");
    const url = pathToFileURL(path.resolve("report.html")).href;
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, offline: true, ...options });
    const [requests, errors] = [[], []];
    page.on("request", (request) => requests.push(request.url()));
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
    page.setDefaultTimeout(20_000);
    try {
      await page.addInitScript(noteWhatIsWritten);
      await page.goto(url);
      assert.deepEqual(errors, []);
      await painted(page);
      await body(page, files);
      // Firefox does not report the request for a file, so the page's own is not counted.
      assert.deepEqual([...requests.filter((each) => each !== url), ...errors], []);
    } finally {
      await page.close();
    }
  });
}

export const painted = (page) =>
  page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
export const details = (page) => page.locator("#details").innerText();
export const lane = (page, name) => page.getByRole("option", { name });

export async function chosenLane(page) {
  await painted(page);
  return page.getByRole("option", { selected: true }).textContent();
}

/** The columns of the timeline that have this colour, at a height on the screen. A curve needs some `slack`. */
export async function columnsOf(page, colour, y, slack = 0) {
  await painted(page);
  return page.locator("#picture").evaluate(
    (canvas, [colour, y, slack]) => {
      const box = canvas.getBoundingClientRect();
      const { data } = canvas.getContext("2d").getImageData(0, y - box.top, canvas.width, 1);
      const has = (x) => [...colour, 255].every((part, i) => Math.abs(data[4 * x + i] - part) <= slack);
      return [...Array(canvas.width).keys()].filter(has).map((x) => x + box.left);
    },
    [colour, Math.round(y), slack],
  );
}

export async function topOf(page, name) {
  return (await lane(page, name).boundingBox()).y;
}

export const golden = (name) => () => path.join(testsDir, `golden/recordings/${name}.tgpu`);
export const evidenceOf = (page) => page.locator("#findings .pieces").getByRole("button");

/** The words on the timeline's picture. */
export async function written(page) {
  await painted(page);
  return page.evaluate(() => window.written);
}
