// node pages.js ADDRESS: uses the hub's pages as an operator would, once the jobs of test_hub.py have failed. The password
// is on stdin. With SCREENSHOTS set to a folder, it leaves a picture of each page there.
import assert from "node:assert/strict";
import fs from "node:fs";

import { launchChromium } from "../timeline/browser.js";

const browser = await launchChromium();
try {
  const httpCredentials = { username: "admin", password: fs.readFileSync(0, "utf8") };
  const page = await browser.newPage({ httpCredentials, viewport: { width: 1400, height: 900 } });
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => message.text().includes("Content Security") && complaints.push(message.text()));
  const column = (name) => page.locator(`td.is-${name}`).allInnerTexts();
  const follow = (name) =>
    Promise.all([page.waitForEvent("load"), page.getByRole("link", { name, exact: true }).first().click()]);
  const picture = (name) =>
    process.env.SCREENSHOTS && page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });

  await page.goto(process.argv[2]);
  assert.deepEqual((await column("job")).slice(-2), ["crashes", "raises"]);
  await picture("jobs");
  await page.getByLabel("Blame").fill("host");
  await Promise.all([page.waitForEvent("load"), page.getByRole("button", { name: "Search" }).click()]);
  assert.deepEqual(await column("job"), ["dies"]);

  await follow("dies");
  const report = page.frameLocator("iframe");
  await report.getByText("node3, which held rank 2, has died").first().waitFor();
  await report.locator("canvas").first().waitFor();
  await picture("job");
  for (const name of ["3 recordings", "Perfetto trace"]) {
    const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name }).click()]);
    assert.ok(fs.statSync(await download.path()).size > 10_000, name);
  }

  await follow("Causes");
  assert.ok((await page.locator("svg rect").count()) >= 5);
  await picture("causes");
  await follow((await column("signature"))[(await column("cause")).indexOf("python-exception")]);
  assert.deepEqual(await column("job"), ["late", "raises"]);

  await follow("Nodes");
  assert.deepEqual((await column("node")).sort(), ["node2", "node3"]);
  await picture("nodes");
  await follow("Agents");
  assert.equal((await column("state"))[(await column("node")).indexOf("node3")], "silent");
  await picture("agents");
  assert.deepEqual(complaints, []);
} finally {
  await browser.close();
}
