// The chain of waits of a hang, drawn as boxes with an arrow from each to the one that it waits for.
import { element, link } from "./dom.js";

/** @import {Chain, Report, Step} from "./data.js" */
/** @import {Go} from "./details.js" */

/** @type {(report: Report, step: Step, isLast: boolean, go: Go) => HTMLElement} */
const stepBox = (report, { who, doing, where, guessed, anchor }, isLast, go) => {
  const wait = report.anchors.get(anchor);
  const name = element("strong", "", wait ? link(who, () => go.mark(wait)) : who);
  return element(
    "li",
    isLast ? "last" : guessed ? "guessed" : "",
    element("div", "step", name, element("span", "", doing), element("code", "", where)),
  );
};

/**
 * @param {Report} report
 * @param {Chain} chain
 * @param {Go} go
 */
export function chainFigure(report, { steps, cycleFrom }, go) {
  const boxes = steps.map((step, index) => stepBox(report, step, index === steps.length - 1, go));
  const figure = element("ol", cycleFrom === null ? "chain open" : "chain", ...boxes.slice(0, cycleFrom ?? undefined));
  figure.ariaLabel = "The chain of waits";
  if (cycleFrom === null) return figure;
  const back = element("div", "back", `and back to ${steps[cycleFrom].who}`);
  figure.append(element("li", "last cycle", element("ol", "chain", ...boxes.slice(cycleFrom)), back));
  return figure;
}
