// Debian's Chromium, headless, with no name that it can resolve.
import { execFileSync } from "node:child_process";

import { chromium } from "playwright-core";

export function launchChromium() {
  return chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
  });
}
