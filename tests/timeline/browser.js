// Debian's browsers, headless, with no name that they can resolve.
import { execFileSync } from "node:child_process";

import playwright from "playwright-core";

const pathOf = (program) => execFileSync("sh", ["-c", `command -v ${program}`], { encoding: "utf8" }).trim();

export function launchChromium() {
  return playwright.chromium.launch({
    executablePath: pathOf("chromium"),
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
  });
}

/** `scripts/install-packages firefox` installs it. Playwright drives a stock Firefox only through WebDriver BiDi. */
export function launchFirefox() {
  return playwright._bidiFirefox.launch({
    channel: "moz-firefox",
    executablePath: pathOf("firefox-esr"),
    firefoxUserPrefs: { "network.dns.disabled": true, "network.proxy.type": 0 },
  });
}
