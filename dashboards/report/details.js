// The panel beside the timeline: all that is known of the chosen event or lane.
import { formatCount, formatDuration, laneTitle, seenAt } from "./data.js";
import { element, fold, link, someOf } from "./dom.js";

/** @import {Lane, Mark, Report, WaitLink} from "./data.js" */
/** @import {Row} from "./rows.js" */
/** @typedef {{mark: (mark: Mark) => void, lane: (lane: Lane) => void}} Go Shows something on the timeline. */

// The findings are at the top of the page already, and the last two are told in the panel's first lines.
const SAID_ABOVE = /^(cause|symptom|confidence|evidence|finding|fix|judgement|state|began)( \d+)?$/;

/** @param {string} line A function, two spaces or more, and its place. The user's own begins with "> ". */
function frameOf(line) {
  const [, own, name, place] = /^(> )?(.*?) {2,}(.*)$/.exec(line) ?? [];
  return place
    ? element("div", own ? "frame own" : "frame", element("span", "", name), element("span", "", place))
    : element("div", "frame quiet", line);
}

/**
 * The folded stack among these details, with the whole one a click away. Nothing if there is none.
 * @param {Map<string, string | string[]>} details
 */
export function stackOf(details) {
  const [folded, whole] = ["stack", "whole stack"].map((name) => [details.get(name) ?? []].flat());
  if (folded.length === 0) return [];
  return [...folded.map(frameOf), fold([element("span", "quiet", "Every frame")], () => whole.map(frameOf))];
}

/**
 * @param {Report} report
 * @param {number} time
 */
function whenIs(report, time) {
  const offset = time - report.zero;
  if (report.failures.length === 0) return `${formatDuration(offset)} into the trace`;
  const incident = report.zeroName;
  if (offset === 0) return `at ${incident}`;
  return `${formatDuration(Math.abs(offset))} ${offset < 0 ? "before" : "after"} ${incident}`;
}

/**
 * @param {Report} report
 * @param {Mark} mark
 */
function factsOf(report, mark) {
  const list = element("dl", "");
  const details = new Map([mark.event ?? [], mark].flat().flatMap((each) => [...report.detailsOf(each)]));
  const lineOf = (/** @type {string} */ line) => element("p", /\S {2}/.test(line) ? "columned" : "", line);
  for (const [name, value] of details) {
    if (name.endsWith("stack") || SAID_ABOVE.test(name) || value.length === 0) continue;
    list.append(element("dt", "", name), element("dd", "", ...someOf([value].flat(), 12, lineOf)));
  }
  const stack = stackOf(details);
  if (stack.length > 0) list.append(element("dt", "", "stack"), element("dd", "", ...stack));
  return list;
}

/** @type {(report: Report, mark: Mark, go: Go) => HTMLElement[]} */
const linksOf = (report, mark, go) => {
  const { event } = mark;
  const near = [...(event ? [event, ...(event.linked ?? [])] : []), ...(mark.linked ?? [])];
  const linked = [...new Set(near)].filter((other) => other !== mark);
  const linkTo = (/** @type {Mark} */ other) => {
    const where = laneTitle(other.lane);
    const text = other === other.lane.life ? where : other.badge ? other.name : `${other.name} (${where})`;
    return element(
      "p",
      "",
      link(text, () => go.mark(other)),
      element("span", "quiet", ` ${whenIs(report, seenAt(other))}`),
    );
  };
  return linked.length > 0 ? [element("h3", "", "Linked to"), ...someOf(linked, 10, linkTo)] : [];
};

/** @type {(report: Report, waits: Mark[], go: Go) => HTMLElement[]} */
const chainLinksOf = (report, waits, go) =>
  /** @type {const} */ ([
    ["Waits for", "from", "to"],
    ["Holds up", "to", "from"],
  ]).flatMap(([heading, own, other]) => {
    const links = report.waitLinks.filter((each) => waits.includes(each[own]));
    const linkTo = (/** @type {WaitLink} */ each) =>
      element(
        "p",
        "",
        link(whoIs(each[other].lane), () => go.mark(each[other])),
        each.guessed && " (a guess)",
      );
    return links.length > 0 ? [element("h3", "", heading), ...someOf(links, 4, linkTo)] : [];
  });

/**
 * A main thread goes by the name of its process.
 * @param {Lane} lane
 */
export function whoIs(lane) {
  const { process = lane } = lane;
  return process.id === lane.id ? laneTitle(process) : `${laneTitle(lane)} of ${laneTitle(process)}`;
}

/** @param {Lane} lane */
function headingOf(lane) {
  const kind = { thread: "Thread ", process: "Process " }[/** @type {string} */ (lane.kind)] ?? "";
  return kind + laneTitle(lane);
}

/** @type {(report: Report, mark: Mark, go: Go) => HTMLElement[]} */
const describeMark = (report, mark, go) => {
  // The name of a wait has its length, of which the timeline may show only a part.
  const [time, isWait] = [seenAt(mark), mark.category === "state"];
  const length = mark.end > time ? `, for ${formatDuration(mark.end - time)}` : "";
  return [
    element("h3", mark.category === "incident" ? "failed" : "", mark.name),
    element("p", "quiet", `${headingOf(mark.lane)}, ${isWait ? "seen " : ""}${whenIs(report, time)}${length}`),
    ...chainLinksOf(report, mark.category === "incident" ? mark.lane.marks : [mark.event ?? mark], go),
    factsOf(report, mark),
    ...linksOf(report, mark, go),
  ];
};

/**
 * @param {Report} report
 * @param {Mark} life
 */
function whyNoState(report, life) {
  if (report.failures.length === 0) return "There was no incident, so its state was not captured.";
  if (life.end < report.zero) return "It had ended by the time of the incident.";
  if (life.begin > report.zero) return "It started after the incident.";
  return "It was alive at the incident, but its state was not captured. That is done in a process as it dies.";
}

/** @type {(mark: Mark, span: Mark) => boolean} */
const isDuring = (mark, span) => mark.category === "incident" && span.begin <= mark.begin && mark.begin < span.end;

/** @type {(report: Report, row: Row, go: Go) => HTMLElement[]} */
const describeRow = (report, { lane, marks }, go) => {
  const { life, samples } = lane;
  /** @type {HTMLElement[]} */
  const parts = [element("h3", "", headingOf(lane)), element("p", "quiet")];
  if (samples.length > 0) {
    const most = samples.reduce((largest, { value }) => Math.max(largest, value), 0);
    const then = samples.findLast(({ time }) => time <= report.zero);
    const atIncident =
      then && report.failures.length > 0 ? `; last seen before the incident: ${formatCount(lane, then.value)}` : "";
    parts[1].append(`At most ${formatCount(lane, most)}${atIncident}.`);
  } else if (life) {
    const began = report.detailsOf(life).get("began") ?? whenIs(report, life.begin);
    const outlived = !lane.process?.facts?.ending && life.end === lane.process?.life?.end;
    parts[1].append(`It began ${began}, and ${outlived ? "was still there" : "ended"} ${whenIs(report, life.end)}.`);
  } else {
    const events = marks.filter(({ badge }) => !badge).reverse();
    const linkTo = (/** @type {Mark} */ mark) =>
      element(
        "p",
        "",
        link(mark.name, () => go.mark(mark)),
        element("span", "quiet", ` ${whenIs(report, mark.begin)}`),
      );
    parts[1].append(`${events.length} on this lane, the newest first.`);
    parts.push(...someOf(events, 20, linkTo));
  }
  if (lane.follows) {
    const { title, when, words } = lane.follows;
    const raised = marks.find(({ category }) => category === "follower");
    parts.push(element("h3", "follower", "A follower"));
    parts.push(raised ? factsOf(report, raised) : element("p", "", `It followed the ${title}: ${when}, ${words}.`));
  }
  // The marker of a hang only repeats the wait that it lies on.
  const waits = marks.filter(({ category }) => category === "state");
  const states = marks.filter((mark) => report.stateIn(mark) && !waits.some((wait) => isDuring(mark, wait)));
  for (const state of states) {
    const words = state.category === "state" ? state.name : report.stateIn(state);
    parts.push(element("h3", "", `State: ${words}`), ...chainLinksOf(report, [state], go), factsOf(report, state));
  }
  if (!life) return parts;
  if (lane.kind === "process") parts.push(factsOf(report, life));
  else if (states.length === 0) parts.push(element("p", "", whyNoState(report, life)));
  return [...parts, ...linksOf(report, life, go)];
};

/** @type {(panel: HTMLElement, report: Report, go: Go, row: Row, mark?: Mark) => void} */
export const showDetails = (panel, report, go, row, mark) => {
  const hadFocus = panel.contains(document.activeElement);
  panel.replaceChildren(
    ...(mark && mark !== mark.lane.life ? describeMark(report, mark, go) : describeRow(report, row, go)),
  );
  panel.scrollTop = 0;
  if (hadFocus) panel.focus();
};
