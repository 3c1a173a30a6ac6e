// The ranks of a job side by side, each as a bar of where its time went.
import { element, someOf } from "./dom.js";

/** @import {JobTime} from "./data.js" */

const MOST_BARS = 16;

/** @param {JobTime} time */
export function timeCard({ uses, ranks, answer }) {
  /** @param {JobTime["ranks"][number]} rank */
  const barOf = ({ name, shares }) => {
    const parts = uses.map(([id, words], index) => {
      const percent = `${Math.round(100 * shares[index])}%`;
      const part = element("span", `use-${id}`, shares[index] >= 0.06 && percent);
      part.style.flexGrow = String(1000 * shares[index]);
      part.title = `${percent} ${words}`;
      return shares[index] > 0 && part;
    });
    return element("li", "", element("span", "", name), element("div", "bar", ...parts));
  };
  const keys = uses
    .filter((_, index) => ranks.some(({ shares }) => shares[index] >= 0.01))
    .map(([id, words]) => element("li", "", element("span", `swatch use-${id}`), words));
  return element(
    "div",
    "card",
    element("h2", "", "Where the main threads' time went"),
    answer && element("p", "", answer),
    element("ul", "bars", ...someOf(ranks, MOST_BARS, barOf, "li")),
    element("ul", "bar-keys", ...keys),
  );
}
