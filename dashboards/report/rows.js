// The order and the place of the timeline's rows.
import { laneTitle } from "./data.js";

/** @import {Lane, Mark, Report} from "./data.js" */

/**
 * @typedef {object} Row
 * @property {Lane} lane
 * @property {string} title
 * @property {number} index
 * @property {number} top
 * @property {number} height
 * @property {Mark[]} marks In time order.
 */

export const LINE_HEIGHT = 20;
const MOST_LINES = 6;
const STAGGERED_LINES = 4;
const KIND_ORDER = ["overview", "process", "thread", "cuda", "bytes", "counter"];

/**
 * The lanes that explain each incident: its own, its chain from the end back, its evidence, the senders of what it
 * lost, its repeats, and the ranks that followed it.
 * @param {Report} report
 */
function involvedIn(report) {
  const losses = report.arrows.filter(({ to }) => to.category === "fd-loss");
  const lossesOf = Map.groupBy(losses, ({ to }) => to.lane.process);
  return report.packed.incidents.flatMap(({ anchor, chain, followers, repeats }) => {
    const steps = chain?.steps.toReversed() ?? [];
    const [failure] = report.marksAt([anchor]);
    if (!failure) return [];
    const marks = [
      failure,
      ...report.marksAt([...steps.map((step) => step.anchor), ...steps.flatMap((step) => step.company)]),
      ...(failure.linked ?? []),
      ...(failure.cited ?? []),
      ...(lossesOf.get(failure.lane.process) ?? []).map(({ from }) => from),
      ...report.marksAt(repeats),
    ];
    const ranks = followers
      .map(({ lane }) => report.lanes[lane ?? -1])
      .filter((lane) => typeof lane?.facts?.rank === "number");
    return [...marks.map(({ lane }) => lane), ...ranks];
  });
}

/**
 * Those that are involved in an incident come first. The rest go by job and rank, and those that were alive at the
 * first incident before the others.
 * @param {Report} report
 * @param {Set<Lane>} involved
 */
function orderProcesses(report, involved) {
  const rest = report.lanes.filter((lane) => lane.kind === "process");
  const compare = new Intl.Collator("en", { numeric: true }).compare;
  const group = (/** @type {Lane} */ { facts }) =>
    facts?.host ? `${Number(facts.rank === null)} ${facts.job} ${facts.rank} ${facts.host}` : "";
  const wasGone = (/** @type {Lane} */ { life }) => Number(!life || life.end < report.zero);
  rest.sort((a, b) => compare(group(a), group(b)) || wasGone(a) - wasGone(b));
  return new Set([undefined, ...[...involved].map((lane) => lane.process), ...rest]);
}

export class Rows {
  /** @param {Report} report */
  constructor(report) {
    /** @type {Row[]} */
    this.all = [];
    /** @type {Map<Lane, Row>} */
    this.ofLane = new Map();
    /** @type {Map<Mark, number>} The line within its row, of a mark that is not on the first. */
    this.lines = new Map();
    this.height = 0;

    const lanesOf = Map.groupBy(report.lanes, (lane) => lane.process);
    const involved = new Set(involvedIn(report));
    const places = new Map([...involved].map((lane, index) => [lane, index]));
    const rankOf = (/** @type {Lane} */ lane) =>
      KIND_ORDER.indexOf(lane.kind) +
      ((lane.kind === "thread" ? places.get(lane) : 0) ?? places.size) / (places.size + 1);
    for (const process of orderProcesses(report, involved)) {
      const lanes = (lanesOf.get(process) ?? []).map((lane) => ({ lane, rank: rankOf(lane) }));
      lanes.sort((a, b) => a.rank - b.rank);
      const merged = Map.groupBy(
        lanes.map(({ lane }) => lane),
        (lane) => (lane.kind === "cuda" || lane.kind === "overview" ? lane.name : lane),
      );
      for (const same of merged.values()) this.#add(same);
    }
  }

  /** @param {Lane[]} lanes */
  #add(lanes) {
    const marks = lanes.flatMap((lane) => lane.marks).sort((a, b) => a.begin - b.begin);
    const events = marks.filter(({ event }) => !event);
    // Warnings, and the calls of a process that failed, come close together. They take turns, so their names have room.
    const [{ kind, process }] = lanes;
    const staggered =
      kind === "cuda" ? process?.facts?.incident : kind === "overview" && marks[0]?.category !== "sample";
    const busyUntil = Array(Math.max(1, staggered ? Math.min(events.length, STAGGERED_LINES) : 1)).fill(-Infinity);
    for (const mark of staggered || lanes.length > 1 ? events : []) {
      const longestFree = Math.min(...busyUntil);
      const line =
        longestFree > mark.begin && busyUntil.length < MOST_LINES ? busyUntil.length : busyUntil.indexOf(longestFree);
      busyUntil[line] = mark.end;
      if (line > 0) this.lines.set(mark, line);
    }
    const height = busyUntil.length * LINE_HEIGHT;
    const row = { lane: lanes[0], title: laneTitle(lanes[0]), index: this.all.length, top: this.height, height, marks };
    for (const lane of lanes) this.ofLane.set(lane, row);
    this.all.push(row);
    this.height += height;
  }

  /**
   * The rows that reach into this stretch.
   * @param {number} top
   * @param {number} bottom
   */
  between(top, bottom) {
    const first = firstWhere(this.all, (row) => row.top + row.height > top);
    return this.all.slice(
      first,
      firstWhere(this.all, (row) => row.top > bottom),
    );
  }

  /** @param {Mark} mark */
  middleOf(mark) {
    return (this.ofLane.get(mark.lane)?.top ?? 0) + ((this.lines.get(mark.event ?? mark) ?? 0) + 0.5) * LINE_HEIGHT;
  }
}

/**
 * The index of the first item that passes a test which all later ones pass too.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => boolean} test
 */
export function firstWhere(items, test) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}
