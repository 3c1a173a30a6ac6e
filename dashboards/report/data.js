// The data that userspace/render/html/report.cc puts in the page. Times are nanoseconds since `origin`.

/**
 * @typedef {{text: string, anchor: string}} Evidence
 * @typedef {{id: string, confidence: string, heading: string, summary: string, evidence: Evidence[],
 *   symptom: boolean, advice: string}} Finding
 * @typedef {{who: string, doing: string, where: string, guessed: boolean, anchor: string, company: string[]}} Step Of
 *   a chain of waits. `company` has the anchors of all the waits that are like its own.
 * @typedef {{steps: Step[], cycleFrom: ?number}} Chain The last step waits for the one at `cycleFrom`.
 * @typedef {[name: string, lines: string[]][]} NamedLines
 * @typedef {{heading: string, failed: boolean, details: NamedLines, lanes: (?number)[]}} Alike Threads with one stack.
 * @typedef {{when: string, words: string, lane: ?number, anchor: string}} Follower
 * @typedef {{title: string, headline: string, host: string, time: number, anchor: string, findings: Finding[],
 *   chain: ?Chain, judgement: string, facts: NamedLines, followers: Follower[], repeats: string[],
 *   stacks: Alike[]}} Incident `repeats` has the anchors of the equal incidents that it stands for.
 * @typedef {{uses: [id: string, words: string][], ranks: {name: string, shares: number[]}[], answer: string}} JobTime
 * @typedef {{title: string, verdict: string, failures: string[], notes: string[]}} Job
 *
 * @typedef {object} Facts Of a process.
 * @property {?number} parent The index of a lane.
 * @property {string} host Empty unless there are several recordings.
 * @property {string} job
 * @property {?number} rank
 * @property {string} part That it plays in its job, such as "rank 1's loader worker".
 * @property {string} command
 * @property {string} ending
 * @property {string} incident
 *
 * @typedef {"overview" | "process" | "thread" | "cuda" | "counter" | "bytes"} LaneKind
 * @typedef {{kind: LaneKind, name: string, process: ?number, id: number, facts?: Facts}} PackedLane
 * @typedef {[name: number, value: string | number | number[]]} PackedDetail A number is an index into `texts`.
 * @typedef {[lane: number, category: number, name: number, begin: number, length: ?number, details: PackedDetail[],
 *   anchor: string]} PackedMark
 *
 * @typedef {object} Packed
 * @property {string} text The text report.
 * @property {Incident[]} incidents
 * @property {{host: string, stacks: Alike[]}[]} living The threads that outlived each recording.
 * @property {Job[]} jobs
 * @property {JobTime[]} times
 * @property {string[]} limits
 * @property {number} origin In seconds since 1970.
 * @property {number} leftOut
 * @property {PackedLane[]} lanes
 * @property {PackedMark[]} marks
 * @property {[lane: number, time: number, value: number][]} samples
 * @property {[from: number, to: number][]} arrows
 * @property {string[]} texts
 */

/**
 * @typedef {object} Lane
 * @property {LaneKind} kind
 * @property {string} name
 * @property {number} id A pid, or the tid of a thread.
 * @property {Facts} [facts]
 * @property {Lane} [process]
 * @property {Lane} [parent] Of a process.
 * @property {Follower & {title: string}} [follows] Of a process that ended after the incident with this title.
 * @property {Mark} [life]
 * @property {Mark[]} marks All but its life.
 * @property {{time: number, value: number}[]} samples
 *
 * @typedef {object} Mark
 * @property {Lane} lane
 * @property {string} category
 * @property {string} name
 * @property {number} begin
 * @property {number} end
 * @property {PackedDetail[]} details
 * @property {number} [badge] Its number in a list of evidence.
 * @property {Mark} [failure] The incident that it is evidence for.
 * @property {Mark[]} [cited] The evidence for an incident. That for a hang comes after it, when the job was looked at.
 * @property {Mark} [event] What a piece of evidence tells of, if that is drawn too.
 * @property {Mark[]} [linked] The other ends of its arrows.
 *
 * @typedef {{from: Mark, to: Mark, guessed: boolean}} WaitLink The thread of `from` waits for that of `to`.
 */

export class Report {
  /** @param {Packed} packed */
  constructor(packed) {
    this.packed = packed;
    /** @type {Lane[]} */
    this.lanes = packed.lanes.map(({ kind, name, id, facts }) => ({ kind, name, id, facts, marks: [], samples: [] }));
    packed.lanes.forEach(({ process, facts }, index) => {
      this.lanes[index].process = this.lanes[process ?? -1];
      this.lanes[index].parent = this.lanes[facts?.parent ?? -1];
    });
    for (const [lane, time, value] of packed.samples) this.lanes[lane].samples.push({ time, value });

    /** @type {Map<string, Mark>} */
    this.anchors = new Map();
    this.end = 1;
    this.marks = packed.marks.map((mark) => this.#unpack(mark));
    this.arrows = packed.arrows.map(([from, to]) => ({ from: this.marks[from], to: this.marks[to] }));
    for (const { from, to } of this.arrows) {
      (from.linked ??= []).push(to);
      (to.linked ??= []).push(from);
    }

    /** The markers of the incidents, in the order of their cards. */
    this.failures = packed.incidents.flatMap(({ anchor }) => this.anchors.get(anchor) ?? []);
    for (const { findings, anchor } of packed.incidents) {
      const cited = findings.flatMap(({ evidence }) =>
        evidence.flatMap(({ anchor }) => this.anchors.get(anchor) ?? []),
      );
      cited.forEach((mark, index) => Object.assign(mark, { badge: index + 1, failure: this.anchors.get(anchor) }));
      Object.assign(this.anchors.get(anchor) ?? {}, { cited });
    }
    for (const { lane, name } of this.failures) if (lane.process?.facts) lane.process.facts.incident ||= name;
    this.#pairEvidenceWithEvents();
    for (const { title, followers, anchor } of packed.incidents) {
      for (const follower of followers) {
        const lane = this.lanes[follower.lane ?? -1];
        // The later end of a process that hung is listed too, but it did not follow itself.
        if (lane && lane !== this.anchors.get(anchor)?.lane.process) lane.follows = { ...follower, title };
      }
    }
    this.waitLinks = packed.incidents.flatMap(({ chain }) => (chain ? this.#linksOf(chain) : []));
    /** @type {Mark | undefined} The incident that times are counted from. */
    this.failure = this.failures[0];
  }

  /** Evidence names a thread and a time, but a CUDA call and an Xid are on lanes of their own. It moves to those. */
  #pairEvidenceWithEvents() {
    const cited = this.failures.flatMap((failure) => failure.cited ?? []);
    const times = new Set(cited.map(({ begin }) => begin));
    const events = this.marks.filter(
      (mark) => times.has(seenAt(mark)) && !mark.badge && mark !== mark.lane.life && mark.category !== "incident",
    );
    const eventsAt = Map.groupBy(events, seenAt);
    for (const evidence of cited) {
      const { lane: own } = evidence;
      const isIt = (/** @type {Mark} */ { lane, category }) =>
        lane === own || category === "xid" || (lane.kind === "cuda" && lane.process === own.process);
      evidence.event = eventsAt.get(evidence.begin)?.find(isIt);
      if (!evidence.event) continue;
      own.marks.splice(own.marks.indexOf(evidence), 1);
      evidence.lane = evidence.event.lane;
      evidence.lane.marks.push(evidence);
    }
  }

  /**
   * @param {Chain} chain
   * @returns {WaitLink[]}
   */
  #linksOf({ steps, cycleFrom }) {
    return steps.flatMap(({ company, guessed }, index) => {
      const to = this.anchors.get((steps[index + 1] ?? steps[cycleFrom ?? -1])?.anchor);
      return to ? this.marksAt(company).map((from) => ({ from, to, guessed })) : [];
    });
  }

  /** @param {string[]} anchors */
  marksAt(anchors) {
    return anchors.flatMap((anchor) => this.anchors.get(anchor) ?? []);
  }

  /** @param {PackedMark} packed */
  #unpack([index, category, name, begin, length, details, anchor]) {
    const { texts } = this.packed;
    const lane = this.lanes[index];
    /** @type {Mark} */
    const mark = { lane, category: texts[category], name: texts[name], begin, end: begin + (length ?? 0), details };
    if (mark.category === lane.kind && lane.kind !== "cuda") lane.life = mark;
    else lane.marks.push(mark);
    if (anchor) this.anchors.set(anchor, mark);
    this.end = Math.max(this.end, mark.end);
    return mark;
  }

  /** The time that the axis calls 0. */
  get zero() {
    return this.failure?.begin ?? 0;
  }

  /** What happened at that time. */
  get zeroName() {
    if (!this.failure) return "the start";
    return this.failures.length > 1 ? `incident ${this.failures.indexOf(this.failure) + 1}` : "the incident";
  }

  /**
   * What a thread was doing, if this mark says. An incident's marker does for its own thread.
   * @param {Mark} mark
   */
  stateIn(mark) {
    if (mark.category !== "state" && mark.category !== "incident") return undefined;
    return this.detailsOf(mark).get("state")?.toString();
  }

  /**
   * @param {Mark} mark
   * @returns {Map<string, string | string[]>}
   */
  detailsOf(mark) {
    const { texts } = this.packed;
    const unpack = (/** @type {PackedDetail[1]} */ value) =>
      Array.isArray(value) ? value.map((line) => texts[line]) : typeof value === "number" ? texts[value] : value;
    return new Map(mark.details.map(([name, value]) => [texts[name], unpack(value)]));
  }
}

/**
 * When it was recorded. A wait is seen at the end of its span, and any other event at its beginning.
 * @param {Mark} mark
 */
export function seenAt({ category, begin, end }) {
  return category === "state" ? end : begin;
}

/** @param {Lane} lane */
export function laneTitle({ kind, name, id, facts }) {
  if (kind !== "process" && kind !== "thread") return name;
  const job = facts?.host && facts.job ? `job ${facts.job}` : "";
  return [facts?.part, `${name} ${id}`, facts?.host, job].filter(Boolean).join(" · ");
}

/**
 * @param {number} nanoseconds
 * @param {number} [resolution] The least difference that must show.
 */
export function formatDuration(nanoseconds, resolution = Math.abs(nanoseconds) / 100) {
  if (nanoseconds === 0) return "0";
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(Math.abs(nanoseconds)) / 3)));
  const digits = Math.max(0, Math.min(9, Math.ceil(3 * power - Math.log10(resolution) - 1e-9)));
  return `${Number((nanoseconds / 1000 ** power).toFixed(digits))} ${["ns", "µs", "ms", "s"][power]}`;
}

/**
 * @param {Lane} lane
 * @param {number} value
 */
export function formatCount(lane, value) {
  if (lane.kind !== "bytes") return String(value);
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(value) / 10)));
  return `${Number((value / 1024 ** power).toFixed(1))} ${["bytes", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
