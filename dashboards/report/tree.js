// The process tree.
import { laneTitle } from "./data.js";
import { element, fold, link, someOf } from "./dom.js";

/** @import {Lane, Report} from "./data.js" */
/** @import {Go} from "./details.js" */

const MOST_CHILDREN = 30;
const MOST_DEPTH = 12;

/** @type {(container: HTMLElement, report: Report, go: Go) => void} */
export const showTree = (container, report, go) => {
  const processes = report.lanes.filter(({ kind }) => kind === "process");
  const childrenOf = Map.groupBy(processes, ({ parent }) => parent);
  /** @type {Set<Lane>} Those that failed, and their ancestors. */
  const troubled = new Set();
  for (const failure of report.failures) {
    for (let lane = failure.lane.process; lane && !troubled.has(lane); lane = lane.parent) troubled.add(lane);
  }

  /** @type {(parent: Lane | undefined, depth: number) => HTMLElement} */
  const listOf = (parent, depth) => {
    const children = childrenOf.get(parent) ?? [];
    if (children.length > MOST_CHILDREN) children.sort((a, b) => Number(troubled.has(b)) - Number(troubled.has(a)));
    return element("ul", "", ...someOf(children, MOST_CHILDREN, (child) => itemOf(child, depth), "li"));
  };

  /** @type {(process: Lane, depth: number) => HTMLElement} */
  const itemOf = (process, depth) => {
    const { incident = "", ending = "", command = "" } = process.facts ?? {};
    const name = link(laneTitle(process), () => go.lane(process));
    const fate = incident && incident !== ending ? `${incident}, ${ending || "running"}` : ending || "running";
    const row = element(
      "div",
      "row",
      name,
      element("span", incident && "failed", ` ${fate} `),
      process.follows && element("span", "follower", "follower "),
      element("span", "quiet", command),
    );
    row.title = command;
    const count = childrenOf.get(process)?.length;
    if (!count) return element("li", "", row);
    const open = (troubled.has(process) || depth < 2) && depth < MOST_DEPTH;
    const below = () => listOf(process, depth + 1);
    return element(
      "li",
      "",
      row,
      open ? below() : fold([element("span", "quiet", `${count} below it`)], () => [below()]),
    );
  };

  container.append(listOf(undefined, 0));
};
