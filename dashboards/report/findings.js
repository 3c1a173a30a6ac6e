// The top of the page: which rank failed first, and each incident with its cause.
import { timeCard } from "./bars.js";
import { chainFigure } from "./chain.js";
import { formatDuration, laneTitle } from "./data.js";
import { element, fold, link, someOf } from "./dom.js";

/** @import {Finding, Follower, Incident, Job, Mark, Report} from "./data.js" */
/** @import {Go} from "./details.js" */

const MOST_INCIDENTS = 3;
const MOST_LINES_OF_A_FACT = 4;

/** @param {Job} job */
function jobCard({ title, verdict, failures, notes }) {
  return element(
    "div",
    "card",
    element("h2", "", title),
    element("p", "cause", verdict),
    ...notes.map((note) => element("p", "quiet", note)),
    failures.length > 1 &&
      fold([`All ${failures.length} failures, in order`], () => [element("pre", "", failures.join("\n"))]),
  );
}

/** @type {(report: Report, finding: Finding, go: Go) => HTMLElement[]} */
const explanationOf = (report, { evidence, advice, symptom }, go) => {
  const pieces = evidence.map(({ text, anchor }) => {
    const cited = report.anchors.get(anchor);
    if (!cited) return element("li", "", element("span", "bullet"), text);
    const badge = element("span", "badge", String(cited.badge));
    badge.title = "This number marks the event on the timeline";
    badge.ariaHidden = "true";
    return element(
      "li",
      "",
      badge,
      link(text, () => go.mark(cited)),
    );
  });
  const next = element("p", "", element("strong", "", symptom ? "Next: " : "Fix: "), advice);
  return [element("ul", "pieces", ...pieces), ...(advice ? [next] : [])];
};

/** @type {(report: Report, incident: Incident, go: Go) => HTMLElement[]} */
const findingsOf = (report, incident, go) => {
  if (incident.findings.length === 0)
    return [element("p", "cause", element("strong", "", "Cause: not known. "), "What was recorded is shown below.")];
  return incident.findings.flatMap((finding, index) => {
    const words = [
      element("strong", "", `${finding.heading} (${finding.confidence}): `),
      `${finding.summary.replace(/\.$/, "")}. `,
      element("span", "quiet", `[${finding.id}]`),
    ];
    const explain = () => explanationOf(report, finding, go);
    if (index > 0) return [fold(words, explain)];
    return [
      element("p", "cause", ...words),
      ...(incident.chain ? [chainFigure(report, incident.chain, go)] : []),
      ...explain(),
    ];
  });
};

/** @type {(report: Report, incident: Incident, go: Go) => HTMLElement} */
const factList = (report, { facts, followers, repeats, anchor }, go) => {
  /** @type {<Item>(name: string, items: Item[], build: (item: Item) => HTMLElement) => HTMLElement[]} */
  const row = (name, items, build) =>
    items.length > 0 ? [element("dt", "", name), element("dd", "", ...someOf(items, MOST_LINES_OF_A_FACT, build))] : [];
  const followerOf = (/** @type {Follower} */ { when, words, lane: index, anchor }) => {
    const [lane, mark] = [report.lanes[index ?? -1], report.anchors.get(anchor)];
    const pid = lane && link(`pid ${lane.id}`, () => (mark ? go.mark(mark) : go.lane(lane)));
    return element("p", "", `${when}, `, pid, ` ${words}`);
  };
  const repeatOf = (/** @type {Mark} */ mark) => {
    const after = mark.begin - (report.anchors.get(anchor)?.begin ?? 0);
    const who = link(laneTitle(mark.lane.process ?? mark.lane), () => go.mark(mark));
    return element("p", "", `${formatDuration(Math.abs(after))} ${after < 0 ? "earlier" : "later"}, `, who);
  };
  return element(
    "dl",
    "facts",
    ...facts.flatMap(([name, lines]) => row(name, lines, (line) => element("p", "", line))),
    ...row("afterwards", followers, followerOf),
    ...row("the same failure", report.marksAt(repeats), repeatOf),
  );
};

/** @type {(report: Report, incident: Incident, go: Go) => HTMLElement} */
const incidentCard = (report, incident, go) => {
  const first = incident === report.packed.incidents[0];
  const marker = report.anchors.get(incident.anchor);
  const time = new Date(incident.time * 1000).toISOString().replace("T", " ").replace("Z", " UTC");
  const heading = [
    element(first ? "h1" : "h2", "failed", incident.headline),
    element("span", "quiet", `${incident.host}, ${time} `),
    incident.repeats.length > 0 && element("strong", "failed", `and ${incident.repeats.length} like it `),
  ];
  const body = () => [
    ...findingsOf(report, incident, go),
    element("p", "judgement", incident.judgement),
    factList(report, incident, go),
  ];
  const show = marker ? [link("Show on the timeline", () => go.mark(marker))] : [];
  if (first) return element("div", "card incident", ...heading, ...show, ...body());
  return element(
    "div",
    "card incident",
    fold(heading, () => [...show, ...body()]),
  );
};

/** @type {(section: HTMLElement, report: Report, go: Go) => void} */
export const showFindings = (section, report, go) => {
  const { jobs, incidents, times, limits, leftOut } = report.packed;
  section.append(...someOf(jobs, MOST_INCIDENTS, jobCard));
  if (incidents.length === 0) section.append(element("div", "card", element("h1", "", "No incident was recorded.")));
  section.append(...someOf(incidents, MOST_INCIDENTS, (incident) => incidentCard(report, incident, go)));
  section.append(...someOf(times, MOST_INCIDENTS, timeCard));
  const cut = `The timeline leaves out the ${leftOut} oldest routine events. trace-gpu export shows them all.`;
  const notes = leftOut > 0 ? [cut, ...limits] : limits;
  section.append(...someOf(notes, 4, (note) => element("p", "quiet", `Note: ${note}`)));
};
