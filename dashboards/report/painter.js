// Paints the part of the timeline that is in view, and nothing else, so the number of threads does not matter.
import { formatCount, formatDuration } from "./data.js";
import { Room } from "./room.js";
import { LINE_HEIGHT } from "./rows.js";

/** @import {Mark, Report} from "./data.js" */
/** @import {Row, Rows} from "./rows.js" */
/** @typedef {{begin: number, end: number, scroll: number, width: number, row?: Row, mark?: Mark}} View */

export const LABEL_WIDTH = 300;
export const AXIS_HEIGHT = 26;
const MOST_ARROWS = 400;
const FONT = "11px system-ui, sans-serif";

/** @type {Record<string, string>} The CSS variable of each category. */
const COLOURS = {
  incident: "alarm",
  repeat: "alarm",
  follower: "alarm",
  warning: "alarm",
  "fd-loss": "alarm",
  "cuda-error": "alarm",
  xid: "alarm",
  oom: "alarm",
  gap: "alarm",
  exit: "text",
  evidence: "evidence",
  fork: "fork",
  start: "fork",
  transfer: "transfer",
  signal: "signal",
  cuda: "cuda",
};

/** @param {Mark} mark */
export function prominence({ category }) {
  return category === "incident" ? 3 : category === "evidence" ? 2 : COLOURS[category] === "alarm" ? 1 : 0;
}

export class Painter {
  /** @type {Map<string, string>} */
  #colours = new Map();
  /** @type {View} */
  #view = { begin: 0, end: 1, scroll: 0, width: 1 };
  #height = 0;
  #onChain;
  #cited;
  /** @type {Map<number, Room>} Of each line that is in view, by the height of its middle. */
  #rooms = new Map();
  /** @type {Mark[]} Those that were painted, and wait for their names. */
  #unnamed = [];
  /** @type {{mark: Mark, left: number, right: number}[]} Where the names of events were last written. */
  labels = [];

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Report} report
   * @param {Rows} rows
   */
  constructor(canvas, report, rows) {
    this.canvas = canvas;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.report = report;
    this.rows = rows;
    this.#cited = new Set(report.failures.flatMap(({ cited = [] }) => cited.map(({ event }) => event)));
    const steps = report.packed.incidents.flatMap(({ chain }) => chain?.steps ?? []);
    this.#onChain = new Set(report.marksAt(steps.flatMap(({ company }) => company)));
  }

  forgetColours() {
    this.#colours.clear();
  }

  /** @param {string} name */
  #colour(name) {
    if (!this.#colours.has(name)) {
      // Only a property that takes a colour resolves light-dark().
      this.canvas.style.color = `var(--${name})`;
      this.#colours.set(name, getComputedStyle(this.canvas).color);
    }
    return this.#colours.get(name) ?? "";
  }

  /** @param {Mark} mark */
  #colourOf(mark) {
    return this.#colour(COLOURS[mark.category] ?? "quiet");
  }

  /** @param {number} time */
  x(time) {
    const { begin, end, width } = this.#view;
    return LABEL_WIDTH + ((time - begin) / (end - begin)) * (width - LABEL_WIDTH);
  }

  /** @param {number} top Among all the rows. */
  #y(top) {
    return AXIS_HEIGHT + top - this.#view.scroll;
  }

  /** @param {View} view */
  paint(view) {
    const { canvas, pen } = this;
    this.#view = view;
    this.#height = canvas.clientHeight;
    const [width, height] = [canvas.clientWidth, this.#height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    this.labels = [];
    this.#unnamed = [];
    this.#rooms.clear();
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = FONT;
    pen.textBaseline = "middle";

    const visible = this.rows.between(view.scroll, view.scroll + this.#height);
    this.#clipped(0, AXIS_HEIGHT, () => visible.forEach((row) => this.#paintBackground(row)));
    this.#clipped(LABEL_WIDTH, 0, () => this.#paintAxis());
    this.#clipped(LABEL_WIDTH, AXIS_HEIGHT, () => {
      for (const row of visible) this.#paintRow(row);
      for (const { begin } of this.report.failures) this.#box("alarm", Math.round(this.x(begin)), 0, 1, this.#height);
      this.#paintArrows();
      this.#paintWaitLinks();
      for (const row of visible) this.#paintProminent(row);
      // Of several events in one place, the name beside a badge must be that of the one which it cites.
      const claim = (/** @type {Mark} */ mark) => (this.#cited.has(mark) ? 2 : prominence(mark));
      for (const mark of this.#unnamed.sort((a, b) => claim(b) - claim(a))) this.#name(mark);
      if (view.mark) this.#paintChoice(view.mark);
    });
    this.#box("line", 0, AXIS_HEIGHT - 1, view.width, 1);
    this.#box("line", LABEL_WIDTH - 1, 0, 1, this.#height);
    pen.fillStyle = this.#colour("quiet");
    pen.fillText(`Time from ${this.report.zeroName}`, 8, AXIS_HEIGHT / 2);
  }

  /** @type {(left: number, top: number, paint: () => void) => void} */
  #clipped = (left, top, paint) => {
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(left, top, this.#view.width - left, this.#height - top);
    this.pen.clip();
    paint();
    this.pen.restore();
  };

  /** @type {(colour: string, x: number, y: number, width: number, height: number) => void} */
  #box = (colour, x, y, width, height) => {
    this.pen.fillStyle = this.#colour(colour);
    this.pen.fillRect(x, y, width, height);
  };

  /** @param {Row} row */
  #paintBackground(row) {
    const top = this.#y(row.top);
    const heads = row.lane.kind === "process";
    if (row === this.#view.row || heads)
      this.#box(row === this.#view.row ? "chosen" : "panel", 0, top, this.#view.width, row.height);
    if (heads || row.lane.kind === "cuda") this.#box("line", 0, top, this.#view.width, 1);
  }

  #paintAxis() {
    const { begin, end, width } = this.#view;
    const { zero } = this.report;
    const least = ((end - begin) * 90) / Math.max(90, width - LABEL_WIDTH);
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * ([1, 2, 5].find((factor) => factor * decade >= least) ?? 10);
    const first = Math.ceil((begin - zero) / step);
    for (let tick = 0; tick <= (end - begin) / step; tick++) {
      const offset = (first + tick) * step;
      const x = Math.round(this.x(zero + offset));
      this.#box("thread", x, AXIS_HEIGHT - 6, 1, this.#height);
      this.pen.fillStyle = this.#colour("quiet");
      this.pen.fillText((offset > 0 ? "+" : "") + formatDuration(offset, step), x + 4, AXIS_HEIGHT / 2);
    }
  }

  /**
   * Where a mark begins and ends on the screen, kept within reach of it.
   * @param {Mark} mark
   */
  #extent(mark) {
    const clamp = (/** @type {number} */ x) => Math.max(LABEL_WIDTH - 20, Math.min(this.#view.width + 20, x));
    return [clamp(this.x(mark.begin)), clamp(this.x(mark.end))];
  }

  /** @param {Mark} mark */
  #inView(mark) {
    return mark.end >= this.#view.begin && mark.begin <= this.#view.end;
  }

  /** @param {Row} row */
  #paintRow(row) {
    const { life, kind, samples } = row.lane;
    if (life && this.#inView(life)) {
      const [left, right] = this.#extent(life);
      const height = kind === "process" ? 6 : 14;
      this.#box(kind, left, this.#y(row.top + (LINE_HEIGHT - height) / 2), Math.max(1, right - left), height);
    }
    if (samples.length > 0) this.#paintCounter(row);

    const marks = row.marks.filter((mark) => prominence(mark) === 0 && this.#inView(mark));
    let [lastRight, lastY] = [0, 0];
    for (const mark of marks) {
      const [left, right] = this.#extent(mark);
      const y = this.#y(this.rows.middleOf(mark));
      if (right < lastRight && y === lastY && !this.#cited.has(mark)) continue;
      if (mark.category === "state" && mark.end > mark.begin) {
        // A wait is a pale band, on which names can be written.
        this.#box(this.#onChain.has(mark) ? "chained" : "wait", left, y - 7, right - left, 14);
        this.#paintBar(mark, right, right, y);
      } else {
        [lastRight, lastY] = [Math.max(right, left + 1), y];
        this.#paintBar(mark, left, right, y);
      }
    }
  }

  /** @type {(mark: Mark, left: number, right: number, y: number) => void} */
  #paintBar = (mark, left, right, y) => {
    const least = prominence(mark) > 0 ? 4 : 2;
    this.pen.fillStyle = this.#colourOf(mark);
    this.pen.fillRect(left - least / 2, y - 7, Math.max(least, right - left), 14);
    this.#roomAt(y).take(left - least / 2, right + least / 2);
    const from = Math.max(left, LABEL_WIDTH) + 3;
    const holdsName = right - from > 30 && right - from >= Math.min(150, this.pen.measureText(mark.name).width + 4);
    if (holdsName) this.#words(mark.name, "page", from, y, right);
    else this.#unnamed.push(mark);
  };

  /** @param {number} y */
  #roomAt(y) {
    const room = this.#rooms.get(y) ?? new Room(LABEL_WIDTH, this.#view.width);
    this.#rooms.set(y, room);
    return room;
  }

  /** @param {Mark} mark */
  #name(mark) {
    const { pen } = this;
    const [left, right] = this.#extent(mark);
    const y = this.#y(this.rows.middleOf(mark));
    if (mark.category === "incident") pen.font = `bold ${FONT}`;
    const place = this.#roomAt(y).place(left, right, () => pen.measureText(mark.name).width + 1);
    if (place) {
      // The thin bar of a process would strike the words out.
      if (mark.lane.kind === "process") this.#box("panel", place.left - 2, y - 7, place.width + 4, 14);
      this.#words(mark.name, prominence(mark) > 0 ? "alarm" : "text", place.left, y, place.left + place.width);
      this.labels.push({ mark, left: place.left, right: place.left + place.width });
    }
    if (mark.category === "incident") pen.font = FONT;
  }

  /** @type {(text: string, colour: string, left: number, y: number, right: number) => void} */
  #words = (text, colour, left, y, right) => {
    const fits = Math.floor((text.length * (right - left)) / this.pen.measureText(text).width);
    this.pen.fillStyle = this.#colour(colour);
    // The length of a wait ends its name, and is kept if there is room for more than that.
    const [length = ""] = fits > 40 ? (/; for [^;]{1,20}$/.exec(text) ?? []) : [];
    const cut = `${text.slice(0, Math.max(0, fits - 3 - length.length))}…${length}`;
    this.pen.fillText(fits >= text.length ? text : cut, left, y + 1);
  };

  /** @param {Row} row */
  #paintCounter({ lane, top }) {
    const most = lane.samples.reduce((largest, { value }) => Math.max(largest, value), 1);
    const bottom = this.#y(top + LINE_HEIGHT - 2);
    let left = LABEL_WIDTH;
    let peak = 0;
    lane.samples.forEach(({ time, value }, index) => {
      const until = lane.samples[index + 1]?.time ?? lane.process?.life?.end ?? time;
      if (until < this.#view.begin || time > this.#view.end) return;
      left = Math.max(left, Math.floor(this.x(time)));
      peak = Math.max(peak, value);
      const right = Math.min(this.#view.width, Math.ceil(this.x(until)));
      if (right <= left) return;
      const height = Math.ceil((peak / most) * (LINE_HEIGHT - 4));
      this.#box("process", left, bottom - height, right - left, height);
      if (right - left > 50 && value > 0) this.#words(formatCount(lane, value), "text", left + 3, bottom - 8, right);
      [left, peak] = [right, 0];
    });
  }

  #paintArrows() {
    const { begin, end, mark } = this.#view;
    let left = MOST_ARROWS;
    for (const { from, to } of this.report.arrows) {
      if (to.begin < begin || from.begin > end) continue;
      const stressed = from === mark || to === mark || from.category === "evidence";
      if (!stressed && left <= 0) continue;
      const [fromY, toY] = [from, to].map((each) => this.#y(this.rows.middleOf(each)));
      if (Math.max(fromY, toY) < 0 || Math.min(fromY, toY) > this.#height) continue;
      left--;
      this.pen.strokeStyle = this.pen.fillStyle = this.#colourOf(from);
      this.pen.globalAlpha = stressed ? 1 : 0.55;
      this.pen.lineWidth = stressed ? 1.5 : 1;
      // Within one row it runs below the words.
      const drop = fromY === toY ? 8 : 0;
      this.#arrow(this.#extent(from)[0], fromY + drop, this.#extent(to)[0], toY + drop);
    }
    this.pen.globalAlpha = 1;
  }

  /** Each leaves the end of a wait and bows back into the end of the next. No two in a row bow alike. */
  #paintWaitLinks() {
    const { pen } = this;
    pen.save();
    pen.strokeStyle = pen.fillStyle = this.#colour("evidence");
    pen.lineWidth = 1.5;
    this.report.waitLinks.slice(-MOST_ARROWS).forEach(({ from, to, guessed }, index) => {
      const [fromX, toX] = [from, to].map((wait) => this.#extent(wait)[1] + 9);
      const [fromY, toY] = [from, to].map((wait) => this.#y(this.rows.middleOf(wait)));
      const bow = Math.max(fromX, toX) + 28 + 14 * (index % 3);
      pen.setLineDash(guessed ? [4, 3] : []);
      pen.beginPath();
      pen.moveTo(fromX, fromY + 4);
      pen.bezierCurveTo(bow, fromY + 4, bow, toY - 3, toX + 6, toY - 3);
      pen.stroke();
      this.#arrowHead(toX, toY - 3, -1);
    });
    pen.restore();
  }

  /** @type {(x: number, y: number, direction: 1 | -1) => void} */
  #arrowHead = (x, y, direction) => {
    const { pen } = this;
    pen.beginPath();
    pen.moveTo(x, y);
    pen.lineTo(x - 6 * direction, y - 3.5);
    pen.lineTo(x - 6 * direction, y + 3.5);
    pen.fill();
  };

  /** @type {(fromX: number, fromY: number, toX: number, toY: number) => void} */
  #arrow = (fromX, fromY, toX, toY) => {
    const { pen } = this;
    const bend = Math.max(14, (toX - fromX) / 2);
    pen.beginPath();
    pen.moveTo(fromX, fromY);
    pen.bezierCurveTo(Math.min(fromX + bend, toX - 14), fromY, toX - bend, toY, toX - 5, toY);
    pen.stroke();
    this.#arrowHead(toX, toY, 1);
  };

  /** @param {Row} row */
  #paintProminent(row) {
    const { pen } = this;
    const marks = row.marks.filter((mark) => prominence(mark) > 0 && this.#inView(mark));
    marks.sort((a, b) => prominence(a) - prominence(b));
    let [lastRight, lastY] = [-Infinity, 0];
    for (const mark of marks) {
      const [left, right] = this.#extent(mark);
      const y = this.#y(this.rows.middleOf(mark));
      if (prominence(mark) === 1) {
        if (right - lastRight < 2 && y === lastY) continue;
        [lastRight, lastY] = [right, y];
        this.#paintBar(mark, left, right, y);
        continue;
      }
      // A badge steps aside from the marker of its incident, which would hide it.
      const hider = mark.failure?.lane === mark.lane ? this.x(mark.failure.begin) : Infinity;
      const x = Math.abs(left - hider) < 12 ? hider - 17 : left;
      this.labels.push({ mark, left: x - 9, right: x + 9 });
      this.#roomAt(y).take(x - 9, x + 9);
      pen.fillStyle = this.#colourOf(mark);
      pen.beginPath();
      if (mark.category === "incident") {
        // It is a diamond with its name beside it, because a box with words in it would look like a span of time.
        for (const [across, down] of [
          [0, -9],
          [8, 0],
          [0, 9],
          [-8, 0],
        ])
          pen.lineTo(x + across, y + down);
        pen.fill();
        this.#unnamed.push(mark);
      } else {
        pen.arc(x, y, 8.5, 0, 2 * Math.PI);
        pen.fill();
        const badge = String(mark.badge);
        this.#words(badge, "page", x - pen.measureText(badge).width / 2, y, Infinity);
      }
    }
  }

  /** @param {Mark} mark */
  #paintChoice(mark) {
    if (!this.#inView(mark) || mark.category === "incident") return;
    const [left, right] = this.#extent(mark);
    const margin = mark.category === "evidence" ? 10 : 4;
    this.pen.strokeStyle = this.#colour("text");
    this.pen.lineWidth = 2;
    this.pen.strokeRect(left - margin, this.#y(this.rows.middleOf(mark)) - 10, right - left + 2 * margin, 20);
  }
}
