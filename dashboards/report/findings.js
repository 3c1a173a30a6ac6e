// The top of the page: which rank failed first, and each incident with its cause.
import { timeCard } from "./bars.js";
import { chainFigure } from "./chain.js";
import { element, fold, link, someOf } from "./dom.js";

/** @import {Finding, Incident, Job, Report} from "./data.js" */
/** @import {Go} from "./details.js" */

const MOST_INCIDENTS = 3;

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

/** @type {(report: Report, incident: Incident, finding: Finding, go: Go) => HTMLElement[]} */
const explanationOf = (report, incident, { evidence, advice, symptom }, go) => {
  const pieces = evidence.map(({ text, anchor }) => {
    const cited = report.anchors.get(anchor);
    const mark = cited ?? report.anchors.get(incident.anchor);
    const badge = element("span", cited ? "badge" : "badge itself", String(cited?.badge ?? "!"));
    badge.ariaHidden = "true";
    return element("li", "", badge, mark ? link(text, () => go.mark(mark)) : text);
  });
  const next = element("p", "", element("strong", "", symptom ? "Next: " : "Fix: "), advice);
  return [element("ul", "pieces", ...pieces), ...(advice ? [next] : [])];
};

/** @type {(report: Report, incident: Incident, go: Go) => HTMLElement[]} */
const findingsOf = (report, incident, go) => {
  if (incident.findings.length === 0)
    return [
      element("p", "cause", element("strong", "", "Cause: not known. "), "No rule explains this; the facts follow."),
    ];
  return incident.findings.flatMap((finding, index) => {
    const words = [
      element("strong", "", `${finding.heading} (${finding.confidence}): `),
      `${finding.summary}. `,
      element("span", "quiet", `[${finding.id}]`),
    ];
    const explain = () => explanationOf(report, incident, finding, go);
    if (index > 0) return [fold(words, explain)];
    return [element("p", "cause", ...words), ...(incident.chain ? [chainFigure(incident.chain)] : []), ...explain()];
  });
};

/** @param {Incident} incident */
function factList({ facts }) {
  const lineOf = (/** @type {string} */ line) => element("p", "", line);
  const rows = facts.flatMap(([name, lines]) => [
    element("dt", "", name),
    element("dd", "", ...someOf(lines, 4, lineOf)),
  ]);
  return element("dl", "facts", ...rows);
}

/** @type {(report: Report, incident: Incident, go: Go) => HTMLElement} */
const incidentCard = (report, incident, go) => {
  const first = incident === report.packed.incidents[0];
  const marker = report.anchors.get(incident.anchor);
  const time = new Date(incident.time * 1000).toISOString().replace("T", " ").replace("Z", " UTC");
  const heading = [
    element(first ? "h1" : "h2", "failed", incident.title),
    element("span", "quiet", `${incident.host}, ${time} `),
  ];
  const body = () => [...findingsOf(report, incident, go), factList(incident)];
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
