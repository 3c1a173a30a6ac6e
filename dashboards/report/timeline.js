// What part of the timeline is in view and what is chosen, and how the pointer and the keyboard change that.
import { seenAt } from "./data.js";
import { byId, element } from "./dom.js";
import { AXIS_HEIGHT, LABEL_WIDTH, Painter, prominence } from "./painter.js";
import { LINE_HEIGHT, Rows } from "./rows.js";

/** @import {Lane, Mark, Report} from "./data.js" */
/** @import {Row} from "./rows.js" */

const SHORTEST_VIEW = 1000;
const CLICK_REACH = 7;

export class Timeline {
  #list = byId("lanes");
  #labels = byId("labels");
  #labelled = "";
  #paintIsDue = false;
  #begin = 0;
  #end = 1;
  /** @type {Row | undefined} */
  #row;
  /** @type {Mark | undefined} */
  #mark;

  /**
   * @param {Report} report
   * @param {(row: Row, mark?: Mark) => void} onChoice
   */
  constructor(report, onChoice) {
    this.report = report;
    this.onChoice = onChoice;
    this.rows = new Rows(report);
    this.painter = new Painter(/** @type {HTMLCanvasElement} */ (byId("picture")), report, this.rows);
    this.#labels.style.height = `${this.rows.height}px`;
    this.#list.addEventListener("scroll", () => this.#repaint());
    this.#list.addEventListener("keydown", (event) => this.#onKey(event));
    for (const area of [this.#list, byId("axis")]) {
      area.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
      area.addEventListener("pointerdown", (event) => this.#onPress(event));
    }
    new ResizeObserver(() => this.#repaint()).observe(this.#list);
    this.showWhole();
  }

  recolour() {
    this.painter.forgetColours();
    this.#repaint();
  }

  showWhole() {
    this.#show(-Infinity, Infinity);
  }

  /** Shows an incident and the time since its earliest evidence, and counts times from it. */
  showFailure(failure = this.report.failure) {
    if (!failure) return;
    this.report.failure = failure;
    const earliest = Math.min(failure.begin, ...(failure.linked ?? []).map(({ begin }) => begin));
    // What shows a hang or a slowdown comes after its start.
    const lastSample = this.report.marks.findLast(({ category }) => category === "sample") ?? failure;
    const lag =
      Math.max(failure.begin, lastSample.end, ...(failure.cited ?? []).map(({ begin }) => begin)) - failure.begin;
    const lead = Math.max(earliest < failure.begin ? failure.begin - earliest : lag / 10 || this.report.end / 4, 1e5);
    this.#show(failure.begin - 1.25 * lead, failure.begin + Math.max(0.4 * lead, 1.15 * lag));
    this.chooseMark(failure);
  }

  /**
   * @param {number} factor Below 1 to zoom in.
   * @param {number} [around] The time that stays in its place.
   */
  zoom(factor, around) {
    const chosen = this.#mark?.begin ?? this.report.zero;
    around ??= chosen > this.#begin && chosen < this.#end ? chosen : (this.#begin + this.#end) / 2;
    factor = Math.max(factor, SHORTEST_VIEW / (this.#end - this.#begin));
    this.#show(around - (around - this.#begin) * factor, around + (this.#end - around) * factor);
  }

  /** @param {Lane} lane */
  chooseLane(lane) {
    this.#panTo(lane);
    this.#choose(this.rows.ofLane.get(lane));
  }

  /** @param {Lane} lane */
  #panTo({ life }) {
    if (life && (life.end < this.#begin || life.begin > this.#end)) this.#centre(life.begin);
  }

  /** @param {Mark} mark */
  chooseMark(mark) {
    if (seenAt(mark) < this.#begin || seenAt(mark) > this.#end) this.#centre(seenAt(mark));
    this.#choose(this.rows.ofLane.get(mark.lane), mark);
  }

  /** @param {Mark} mark What a link leads to. */
  goTo(mark) {
    const failure = mark.category === "incident" ? mark : mark.failure;
    if (failure && failure !== this.report.failure) this.showFailure(failure);
    this.chooseMark(mark);
  }

  /** Draws the eye to what is chosen, also when that has not changed. */
  pointOut() {
    if (!this.#row) return;
    const x = this.#mark ? LABEL_WIDTH + (seenAt(this.#mark) - this.#begin) / this.#timePerPixel : LABEL_WIDTH / 2;
    const y = this.#mark ? this.rows.middleOf(this.#mark) : this.#row.top + LINE_HEIGHT / 2;
    const beacon = byId("beacon");
    Object.assign(beacon.style, { left: `${x}px`, top: `${AXIS_HEIGHT + y - this.#list.scrollTop}px` });
    beacon.animate({ opacity: [1, 1, 0], scale: [3, 1, 1] }, 1200);
  }

  /** @param {number} time */
  #centre(time) {
    this.#pan(time - (this.#begin + this.#end) / 2);
  }

  /** @param {number} by */
  #pan(by) {
    this.#show(this.#begin + by, this.#end + by);
  }

  /**
   * @param {number} begin
   * @param {number} end
   */
  #show(begin, end) {
    const whole = Math.max(this.report.end, SHORTEST_VIEW);
    const [first, last] = [-0.02 * whole, 1.12 * whole];
    const length = Math.min(end - begin, last - first);
    this.#begin = Math.max(first, Math.min(begin, last - length));
    this.#end = this.#begin + length;
    this.#repaint();
  }

  /**
   * @param {Row | undefined} row
   * @param {Mark} [mark]
   */
  #choose(row, mark) {
    if (!row) return;
    const { scrollTop, clientHeight } = this.#list;
    const above = row.top < scrollTop;
    if (above || row.top + row.height > scrollTop + clientHeight)
      this.#list.scrollTop = row.top - (above ? 2 * LINE_HEIGHT : clientHeight - row.height - 2 * LINE_HEIGHT);
    this.#chooseInPlace(row, mark);
  }

  /**
   * Nothing scrolls, so what was clicked stays under the pointer.
   * @param {Row} row
   * @param {Mark} [mark]
   */
  #chooseInPlace(row, mark) {
    [this.#row, this.#mark] = [row, mark];
    this.#repaint();
    this.onChoice(row, mark);
  }

  #repaint() {
    if (this.#paintIsDue) return;
    this.#paintIsDue = true;
    requestAnimationFrame(() => {
      this.#paintIsDue = false;
      const { scrollTop: scroll, clientWidth: width, clientHeight } = this.#list;
      this.#label(this.rows.between(scroll, scroll + clientHeight));
      this.painter.paint({ begin: this.#begin, end: this.#end, scroll, width, row: this.#row, mark: this.#mark });
    });
  }

  /** @param {Row[]} visible */
  #label(visible) {
    const state = [visible[0]?.index, visible.length, this.#row?.index].join();
    if (state === this.#labelled) return;
    this.#labelled = state;
    const labels = visible.map((row) => {
      const label = element("div", row.lane.kind, row.title);
      if (row.lane.facts?.incident) label.classList.add("failed");
      if (row.lane.follows) label.classList.add("follows");
      Object.assign(label, { id: `lane-${row.index}`, title: row.title, role: "option" });
      label.ariaSelected = String(row === this.#row);
      label.ariaPosInSet = String(row.index + 1);
      label.ariaSetSize = String(this.rows.all.length);
      label.style.top = `${row.top}px`;
      return label;
    });
    this.#labels.replaceChildren(...labels);
    if (this.#row) this.#list.setAttribute("aria-activedescendant", `lane-${this.#row.index}`);
  }

  get #timePerPixel() {
    return (this.#end - this.#begin) / Math.max(1, this.#list.clientWidth - LABEL_WIDTH);
  }

  /** @param {MouseEvent} event */
  #placeOf(event) {
    const { left, top } = this.#list.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top + this.#list.scrollTop };
  }

  /** @param {WheelEvent} event */
  #onWheel(event) {
    const onAxis = event.currentTarget !== this.#list && Math.abs(event.deltaY) > Math.abs(event.deltaX);
    if (event.ctrlKey || event.metaKey || onAxis) {
      const around = this.#begin + Math.max(0, this.#placeOf(event).x - LABEL_WIDTH) * this.#timePerPixel;
      this.zoom(Math.exp(event.deltaY / 300), around);
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.#pan(event.deltaX * this.#timePerPixel);
    } else {
      return;
    }
    event.preventDefault();
  }

  /** @param {PointerEvent} press */
  #onPress(press) {
    if (press.button !== 0 || this.#placeOf(press).x >= this.#list.clientWidth) return;
    const held = new AbortController();
    let lastX = press.clientX;
    let dragged = false;
    const onAxis = press.currentTarget !== this.#list;
    const onMove = (/** @type {PointerEvent} */ { clientX }) => {
      dragged ||= Math.abs(clientX - press.clientX) > 4;
      if (!dragged) return;
      this.#pan((lastX - clientX) * this.#timePerPixel);
      lastX = clientX;
    };
    const onRelease = () => {
      held.abort();
      if (!dragged && !onAxis) this.#onClick(this.#placeOf(press));
    };
    addEventListener("pointermove", onMove, { signal: held.signal });
    addEventListener("pointerup", onRelease, { signal: held.signal });
    addEventListener("pointercancel", () => held.abort(), { signal: held.signal });
  }

  /** @param {{x: number, y: number}} place */
  #onClick({ x, y }) {
    const [row] = this.rows.between(y, y);
    if (!row) return;
    if (x < LABEL_WIDTH) {
      this.#panTo(row.lane);
      return this.#chooseInPlace(row);
    }
    const distance = (/** @type {Mark} */ mark) =>
      Math.max(0, this.painter.x(mark.begin) - x, x - this.painter.x(mark.end));
    const onThisLine = (/** @type {Mark} */ mark) => Math.abs(this.rows.middleOf(mark) - y) <= LINE_HEIGHT / 2;
    const named = this.painter.labels.filter(({ left, right }) => left <= x && x <= right).map(({ mark }) => mark);
    const near = [...new Set([...row.marks.filter((mark) => distance(mark) <= CLICK_REACH), ...named])].filter(
      onThisLine,
    );
    near.sort((a, b) => prominence(b) - prominence(a) || distance(a) - distance(b));
    // Another click in the same place reaches what lies underneath.
    this.#chooseInPlace(row, near[(near.findIndex((mark) => mark === this.#mark) + 1) % near.length]);
  }

  /** @param {number} by */
  #stepRow(by) {
    const { all } = this.rows;
    const row = all[Math.max(0, Math.min(all.length - 1, (this.#row?.index ?? -1) + by))];
    this.#choose(row);
  }

  /** @param {1 | -1} by */
  #stepMark(by) {
    const marks = this.#row?.marks ?? [];
    const current = this.#mark ? marks.indexOf(this.#mark) : -1;
    const next = current >= 0 ? marks[current + by] : marks.at(by > 0 ? 0 : -1);
    if (next) this.chooseMark(next);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const page = Math.floor(this.#list.clientHeight / LINE_HEIGHT) - 1;
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      arrowup: () => this.#stepRow(-1),
      arrowdown: () => this.#stepRow(1),
      pageup: () => this.#stepRow(-page),
      pagedown: () => this.#stepRow(page),
      home: () => this.#stepRow(-Infinity),
      end: () => this.#stepRow(Infinity),
      arrowleft: () => this.#stepMark(-1),
      arrowright: () => this.#stepMark(1),
      w: () => this.zoom(0.5),
      s: () => this.zoom(2),
      a: () => this.#pan((this.#begin - this.#end) / 5),
      d: () => this.#pan((this.#end - this.#begin) / 5),
      f: () => this.showFailure(),
      0: () => this.showWhole(),
    };
    const action = actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}
