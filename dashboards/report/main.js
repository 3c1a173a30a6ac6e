// Puts the page together.
import { Report } from "./data.js";
import { showDetails } from "./details.js";
import { byId } from "./dom.js";
import { showFindings } from "./findings.js";
import { showStacks } from "./stacks.js";
import { Timeline } from "./timeline.js";
import { showTree } from "./tree.js";

/** @import {Go} from "./details.js" */

let statusTimer = 0;

/** @param {string} words */
function announce(words) {
  byId("status").textContent = words;
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => (byId("status").textContent = ""), 5000);
}

/** @param {string} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    announce("Copied.");
  } catch {
    // A ticket system may show the page where the clipboard is out of its reach.
    byId("text-report").toggleAttribute("open", true);
    byId("text").scrollIntoView();
    getSelection()?.selectAllChildren(byId("text"));
    announce("The report is selected: copy it with the keyboard.");
  }
}

function start() {
  const report = new Report(JSON.parse(byId("data").textContent ?? ""));
  const reveal = () => {
    byId("explorer").scrollIntoView({ block: "nearest" });
    byId("lanes").focus({ preventScroll: true });
    timeline.pointOut();
  };
  /** @type {Go} */
  const go = {
    mark(mark) {
      timeline.goTo(mark);
      reveal();
    },
    lane(lane) {
      timeline.chooseLane(lane);
      reveal();
    },
  };
  const timeline = new Timeline(report, (row, mark) => showDetails(byId("details"), report, go, row, mark));
  // In a narrow window the details are below the timeline. In any other, a click must move nothing.
  byId("lanes").addEventListener("click", () => {
    if (byId("details").offsetTop > byId("chart").offsetTop) byId("details").scrollIntoView({ block: "nearest" });
  });

  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  systemIsDark.addEventListener("change", () => timeline.recolour());
  const switchTheme = () => {
    const { dataset } = document.documentElement;
    const dark = dataset.theme ? dataset.theme === "dark" : systemIsDark.matches;
    dataset.theme = dark ? "light" : "dark";
    timeline.recolour();
  };
  const buttons = {
    copy: () => copy(report.packed.text),
    theme: switchTheme,
    "to-failure": () => timeline.showFailure(),
    "to-whole": () => timeline.showWhole(),
    "zoom-in": () => timeline.zoom(0.5),
    "zoom-out": () => timeline.zoom(2),
  };
  for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);

  document.title = `${report.packed.incidents[0]?.title ?? "No incident"} · trace-gpu`;
  byId("to-failure").hidden = report.failures.length === 0;
  byId("text").textContent = report.packed.text;
  byId("details").textContent = "Click a lane or an event.";
  showFindings(byId("findings"), report, go);
  showStacks(byId("stacks"), report, go);
  showTree(byId("tree"), report, go);
  timeline.showFailure();
}

start();
