// Every thread's stack, folded and ordered as in the text report.
import { stackOf, whoIs } from "./details.js";
import { element, fold, link, someOf } from "./dom.js";

/** @import {Alike, Lane, Report} from "./data.js" */
/** @import {Go} from "./details.js" */

const MOST_MOMENTS = 4;
const MOST_GROUPS = 12;
const MOST_THREADS = 8;

/** @type {(container: HTMLElement, report: Report, go: Go) => void} */
export const showStacks = (container, report, go) => {
  const { incidents, living } = report.packed;
  const moments = [
    ...incidents,
    ...living.map(({ host, stacks }) => ({ title: `At the end of the recording of ${host}`, stacks })),
  ].filter(({ stacks }) => stacks.length > 0);

  const linkTo = (/** @type {Lane} */ lane) => link(whoIs(lane), () => go.lane(lane));
  /** @type {(alike: Alike, open: boolean) => HTMLElement} */
  const foldOf = ({ heading, failed, details, lanes }, open) => {
    const members = lanes.flatMap((index) => report.lanes[index ?? -1] ?? []);
    const content = () => [...stackOf(new Map(details)), element("div", "", ...someOf(members, MOST_THREADS, linkTo))];
    return fold([element("strong", failed ? "failed" : "", heading)], content, open);
  };
  const groupsOf = (/** @type {Alike[]} */ stacks) =>
    someOf(stacks, MOST_GROUPS, (alike) => foldOf(alike, alike === stacks[0]));

  const [first, ...others] = moments;
  if (!first) return container.append(element("p", "quiet", "No stack was captured."));
  container.append(element("p", "quiet", first.title), ...groupsOf(first.stacks));
  const later = someOf(others, MOST_MOMENTS, ({ title, stacks }) => fold([title], () => groupsOf(stacks)));
  container.append(element("div", "moments", ...later));
};
