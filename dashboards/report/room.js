// Which pixels of one line of the timeline are taken, so that a name is written where it hides nothing.

const GAP = 4;
const SHORTEST_CUT = 90;

/** @typedef {{left: number, width: number}} Place */

export class Room {
  /**
   * @param {number} left
   * @param {number} right
   */
  constructor(left, right) {
    this.taken = new Uint8Array(Math.max(left, right)).fill(1, 0, left);
  }

  /** @type {(left: number, right: number) => void} */
  take = (left, right) => void this.taken.fill(1, Math.max(0, Math.floor(left)), Math.max(0, Math.ceil(right)));

  /**
   * The free stretch that starts near `x`, once past whatever lies on that very spot.
   * @param {number} x
   * @param {1 | -1} direction
   * @param {number} reach How far from `x` it may start.
   * @returns {Place}
   */
  #stretch(x, direction, reach) {
    let from = Math.round(x);
    while (this.taken[from] !== 0 && Math.abs(from - x) < reach) from += direction;
    let to = from;
    while (this.taken[to] === 0) to += direction;
    return { left: Math.min(from, to) + GAP, width: Math.abs(to - from) - 2 * GAP };
  }

  /**
   * Takes a place for a name: in the first of its mark's span, its right and its left that holds it whole, or else in
   * the widest. Nothing if so little would be left of it that it would not be known.
   * @param {number} left Of the mark.
   * @param {number} right
   * @param {() => number} measure The width of the name.
   * @returns {Place | undefined}
   */
  place(left, right, measure) {
    const inside = this.#stretch(left, 1, right - left);
    inside.width = Math.min(inside.width, right - inside.left);
    const [after, before] = [this.#stretch(right, 1, 12), this.#stretch(right, -1, right - left + 12)];
    const widest = [inside, after, before].reduce((best, each) => (each.width > best.width ? each : best));
    if (widest.width < 4 * GAP) return undefined;
    const wanted = measure();
    const chosen = [inside, after, before].find(({ width }) => width >= wanted) ?? widest;
    if (chosen.width < Math.min(wanted, SHORTEST_CUT)) return undefined;
    const width = Math.min(chosen.width, wanted);
    const place = { left: chosen === before ? before.left + before.width - width : chosen.left, width };
    this.take(place.left - GAP, place.left + width + GAP);
    return place;
  }
}
