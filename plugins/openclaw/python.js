// Finds the interpreter that runs the engine.

import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join } from "node:path";

const OLDEST_MINOR = 9;
const NAME = /^python(3(\.\d+)?)?(\.exe)?$/i;
const ASK_MINOR = ["-I", "-S", "-c", "import sqlite3, sys; print(sys.version_info[1])"];
const PROBE_MS = 5000; // within the engine's deadline, so that one stuck program does not hide the others

/** The one named in `python-path`, else the newest on the PATH; undefined if none will do. */
export async function findPython(folder) {
  const chosen = attempt(() => readFileSync(join(folder, "python-path"), "utf8").trim());
  if (chosen && existsSync(chosen)) return chosen;
  const programs = candidates();
  const minors = await Promise.all(programs.map(minorVersion));
  const newest = Math.max(...minors);
  return newest >= OLDEST_MINOR ? programs[minors.indexOf(newest)] : undefined;
}

function candidates() {
  // A relative entry would run whatever the agent's project keeps under that name.
  const folders = new Set((process.env.PATH ?? "").split(delimiter).filter(isAbsolute));
  return [...folders].flatMap((folder) =>
    (attempt(() => readdirSync(folder)) ?? []).filter((name) => NAME.test(name)).map((name) => join(folder, name)),
  );
}

async function minorVersion(program) {
  // On a Mac without the developer tools, /usr/bin/python3 only opens a dialog that offers them.
  const xcodeSelect = join(dirname(program), "xcode-select");
  if (existsSync(xcodeSelect) && !(await outputOf(xcodeSelect, ["-p"]))) return 0;
  return Number(await outputOf(program, ASK_MINOR)) || 0;
}

/** Empty if it fails. */
function outputOf(program, args) {
  return new Promise((resolve) => {
    const options = { timeout: PROBE_MS, killSignal: "SIGKILL", windowsHide: true };
    execFile(program, args, options, (error, output) => resolve(error ? "" : output));
  }).catch(() => "");
}

function attempt(read) {
  try {
    return read();
  } catch {
    return undefined;
  }
}
