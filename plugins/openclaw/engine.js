// One Python process that answers events in the order they were sent. Whatever goes wrong, the answer is {}.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { findPython } from "./python.js";

// In an installed plugin, and in one that is linked from a clone.
const ENTRIES = ["loopbreak/hosts/entry.py", "../../src/loopbreak/hosts/entry.py"];
// Past the 8 seconds that the engine allows itself for an event.
const DEADLINE_MS = 10_000;
// An engine that fails is started again at once. If it fails again within this time, it is left alone for as long.
const REST_MS = 60_000;

export class Engine {
  #folder;
  #warn;
  #starting;
  #child;
  #waiting = new Map();
  #sent = 0;
  #failedAt = -Infinity;
  #restsUntil = 0;
  #warned = new Set();
  // It changes whenever an event may have been lost, as that one may have been the fix.
  #epoch = randomUUID();

  constructor(folder, warn) {
    this.#folder = folder;
    this.#warn = warn;
  }

  ask(event) {
    if (Date.now() < this.#restsUntil) return Promise.resolve({});
    const id = ++this.#sent;
    const line = this.#encode({ ...event, epoch: this.#epoch, id });
    if (!line) return Promise.resolve({});
    return new Promise((resolve) => {
      // OpenClaw can block the event loop for seconds, so an answer that is already in the pipe is read first.
      const expire = () => setImmediate(() => this.#waiting.has(id) && this.#fail("the engine did not answer in time"));
      const timer = setTimeout(expire, DEADLINE_MS);
      this.#waiting.set(id, (answer) => {
        clearTimeout(timer);
        this.#waiting.delete(id);
        resolve(answer);
      });
      this.#starting ??= this.#start();
      this.#starting
        .then((child) => this.#waiting.has(id) && child.stdin.write(line))
        .catch((error) => this.#waiting.has(id) && this.#fail(error.message));
    });
  }

  /** Lets a running engine work off what it was sent, up to this last event. */
  async finish(event) {
    if (this.#starting) await this.ask(event);
    this.#close();
  }

  /** The next event starts a new process. */
  #close() {
    this.#child?.kill("SIGKILL");
    this.#child = this.#starting = undefined;
    this.#epoch = randomUUID();
    for (const settle of this.#waiting.values()) settle({});
  }

  #encode(message) {
    try {
      return `${JSON.stringify(message)}\n`;
    } catch {
      this.#epoch = randomUUID();
      return undefined;
    }
  }

  async #start() {
    const python = await findPython(this.#folder);
    if (!python) throw new Error("no Python 3.9 or newer is on the PATH; install one");
    const entry = ENTRIES.map((path) => join(this.#folder, path)).find((file) => existsSync(file));
    if (!entry) throw new Error(`${this.#folder} holds no engine; run: loopbreak install openclaw`);
    if (this.#child || !this.#starting) return this.#child; // It was closed while we looked.
    const options = { stdio: ["pipe", "pipe", "ignore"], windowsHide: true };
    const child = (this.#child = spawn(python, ["-I", "-S", entry, "openclaw", "serve"], options));
    const lost = () => this.#child === child && this.#fail(`the engine stopped (${python} ${entry})`);
    child.on("error", lost).on("close", lost);
    child.stdin.on("error", lost);
    createInterface({ input: child.stdout })
      .on("error", lost)
      .on("line", (line) => this.#receive(line));
    // It must not keep OpenClaw from exiting. It ends by itself when its input does.
    for (const handle of [child, child.stdin, child.stdout]) handle.unref?.();
    return child;
  }

  #receive(line) {
    try {
      const answer = JSON.parse(line);
      this.#waiting.get(answer.id)?.(answer);
    } catch {
      // Not an answer: a wrapper around the interpreter may print lines of its own.
    }
  }

  #fail(cause) {
    const rests = !this.#child?.pid || Date.now() - this.#failedAt < REST_MS;
    this.#failedAt = Date.now();
    if (rests) this.#restsUntil = Date.now() + REST_MS;
    this.#close();
    const warning = `loopbreak ${rests ? "is letting all calls through" : "starts its engine again"}: ${cause}`;
    if (!this.#warned.has(warning)) this.#warn(warning);
    this.#warned.add(warning);
  }
}
