// Writes a recording from made-up events, for what one machine cannot do: be many hosts, or set its clock.
import { execFileSync } from "node:child_process";
import fs from "node:fs";

export const MS = 1e6;
export const SIGKILL = 9;
export const SIGSEGV = 11;
export const SIGTERM = 15;
/** When every made-up trace starts, unless it is given a `delay`. In nanoseconds since 1970. */
export const EPOCH = 1_800_000_000_000_000_000n;

/** Each event comes `step` after the one before. Process 100 is there from the start. */
export class Scenario {
  constructor({ host = "node", uptime = 1000 * MS, delay = 0, step = MS, program = {} } = {}) {
    this.header = { trace_gpu_recording: 1, host, target: "job", started: uptime, wall_clock_ns: "@" };
    this.wallClock = EPOCH + BigInt(delay);
    this.now = uptime;
    this.step = step;
    this.lines = [];
    this.add("process", 100, 100, { started: uptime - MS, inner_pid: 100, name: "launcher", program });
    this.add("thread", 100, 100, { name: "launcher", origin: { started: uptime - MS, older_than_trace: true } });
  }

  /** Makes the next event come this long after the start of the trace. */
  at(time) {
    this.now = this.header.started + time - this.step;
    return this;
  }

  get next() {
    return this.now + this.step;
  }

  add(event, pid, tid, fields = {}) {
    this.now = this.next;
    this.lines.push(JSON.stringify({ event, t: this.now, pid, tid, ...fields }));
    return this;
  }

  fork(parent, child, name = "worker") {
    const origin = { started: this.next, creator: parent };
    return this.add("fork", parent, parent, { child, inner_pid: child, parent, name, origin, parent_threads: 1 });
  }

  startRank(pid, rank, job = "77") {
    const program = { path: "/bin/python", arguments: ["python", "train.py"], rank, job_id: job };
    return this.fork(100, pid).add("exec", pid, pid, { name: "python", program });
  }

  startThread(pid, tid, name = "helper", origin = {}) {
    return this.add("thread", pid, tid, { name, origin: { started: this.next, creator: pid, ...origin } });
  }

  /** Returns its id. */
  stack(...functions) {
    const id = this.lines.length;
    const frames = functions.map((name, i) => ({ address: `0x${i + 1}0`, function: name, module: "job.so" }));
    this.lines.push(JSON.stringify({ event: "stack", t: this.now, id, stack: { frames } }));
    return id;
  }

  signal(from, to, number) {
    return this.add("signal", to, to, { number, to_process: true, context: { pid: from, tid: from, name: "sender" } });
  }

  /** One end of the transfer of a descriptor. */
  pass(event, pid, id, fields = {}) {
    const files = [{ kind: "memfd", name: `memfd:${id}`, number: fields.drop ? undefined : 5 }];
    return this.add(event, pid, pid, { end: { id, channel: "stream", files }, ...fields });
  }

  exit(pid, waitStatus = 0, name = "python") {
    return this.add("exit", pid, pid, { name, wait_status: waitStatus });
  }

  /** `waiting` maps the tids of its other threads to their stacks. */
  segfault(pid, { address = "0x8", stack, waiting = [], name } = {}) {
    const time = this.next;
    const snapshot = { moment: "fault", time, state: "running", stack };
    this.add("fault", pid, pid, { time, signal: SIGSEGV, code: 1, address, access: "read", snapshot });
    for (const [tid, threadName, id] of waiting) {
      const seen = { moment: "beside-fault", time, state: "sleeping", syscall: { name: "futex" }, stack: id };
      this.add("thread-seen", pid, tid, { name: threadName, snapshot: seen });
    }
    return this.exit(pid, SIGSEGV, name);
  }

  /** Returns the path. */
  save(path = `${this.header.host}.tgpu`, { cut = false } = {}) {
    if (!cut) this.add("end", 0, 0, { reason: "exit" });
    const header = JSON.stringify(this.header).replace('"@"', String(this.wallClock));
    const input = [header, ...this.lines, ""].join("\n");
    fs.writeFileSync(path, execFileSync("zstd", ["-q", "-c"], { input, maxBuffer: 1 << 28 }));
    return path;
  }
}
