// Every thread's stack. Threads of one process that stood in the same place are shown once.
import { laneTitle } from "./data.js";
import { stackOf } from "./details.js";
import { element, fold, link, someOf } from "./dom.js";
import { prominence } from "./painter.js";

/** @import {Mark, Report} from "./data.js" */
/** @import {Go} from "./details.js" */

const MOST_GROUPS = 12;
const MOST_THREADS = 8;

/** @type {(container: HTMLElement, report: Report, go: Go) => void} */
export const showStacks = (container, report, go) => {
  const states = report.marks.filter((mark) => report.stateIn(mark));
  states.sort((a, b) => a.begin - b.begin || prominence(b) - prominence(a));
  const groups = [
    ...Map.groupBy(states, (state) =>
      JSON.stringify([
        state.begin,
        state.lane.process?.facts?.host,
        state.lane.process?.id,
        state.name,
        report.detailsOf(state).get("whole stack"),
      ]),
    ).values(),
  ];

  const foldOf = (/** @type {Mark[]} */ group) => {
    const [{ lane, category }] = group;
    const who = group.length > 1 ? `${group.length} threads` : `Thread ${laneTitle(lane)}`;
    const summary = [
      element("strong", category === "incident" ? "failed" : "", `${who}: ${report.stateIn(group[0])} `),
      lane.process && element("span", "quiet", `in ${laneTitle(lane.process)}`),
    ];
    const linkTo = (/** @type {Mark} */ state) => link(laneTitle(state.lane), () => go.lane(state.lane));
    const content = () => [...stackOf(report, group[0]), element("div", "", ...someOf(group, MOST_THREADS, linkTo))];
    return fold(summary, content, group === groups[0]);
  };

  container.append(...someOf(groups, MOST_GROUPS, foldOf));
  if (groups.length === 0) container.append(element("p", "quiet", "No stack was captured."));
};
