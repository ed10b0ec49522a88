"""The processor time of each command on a small and a large input, beside a Python that does nothing."""

import json
import resource
import sys
import tempfile
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.sandbox import Sandbox

SESSIONS = (2, 1000)
ROUNDS = 3
SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    result = {"content": [{"type": "text", "text": f"Row {request['id']} of the table. " * 40}]}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def calls(session):
    """Ten: seven look-ups, and one that fails three times."""
    for at in range(7):
        yield {"tool": "get_order", "args": {"id": f"{session}-{at}"}, "output": f"Order {at} holds {session} things."}
    for _ in range(3):
        yield {"tool": f"get_part_{session % 50}", "args": {"id": session}, "output": "Not found", "error": True}


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def events(sessions):
    for session in range(sessions):
        for at, call in enumerate(calls(session)):
            asked = {"session": str(session), "id": at, "tool": call["tool"], "args": call["args"]}
            yield {**asked, "type": "call"}
            yield {**asked, "type": "result", "output": call["output"], "error": call.get("error", False)}


def commands(sandbox, sessions):
    """Each with its input. `judge` comes first, as it fills the store that the others read."""
    runs = ({"id": str(at), "events": [{"type": "call", **call} for call in calls(at)]} for at in range(sessions))
    (sandbox.project / "runs.jsonl").write_text(as_lines(runs))
    requests = (
        {"jsonrpc": "2.0", "id": at, "method": "tools/call", "params": {"name": "get_row", "arguments": {"row": at}}}
        for at in range(10 * sessions)
    )
    yield "judge", ["judge"], as_lines(events(sessions))
    yield "mcp", ["mcp", "--", sys.executable, "-c", SERVER], as_lines(requests)
    yield "run", ["run", "--", sys.executable, "-c", "pass"], ""
    for words in (
        *("--help", "config", "demo", "status", "status --json", "status --by tool"),
        *(f"scan runs.jsonl {flag}" for flag in ("", "--json", "--why", "--by tool", "--html page.html")),
        *("unstick agent:1", "allow get_order --why polled", "install gemini", "doctor gemini", "uninstall gemini"),
    ):
        yield words.replace(" runs.jsonl", "").replace(" --why polled", ""), words.split(), ""


def processor_time(sandbox, words, given=""):
    start = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = sandbox.run(sys.executable, *words, input=given)
    assert done.returncode == 0, done.stderr
    end = resource.getrusage(resource.RUSAGE_CHILDREN)
    return end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime


def main():
    ratios = {}
    for sessions in SESSIONS * ROUNDS:
        with tempfile.TemporaryDirectory() as folder:
            sandbox = Sandbox(Path(folder))
            for name, words, given in commands(sandbox, sessions):
                taken = processor_time(sandbox, ["-m", "loopbreak", *words], given)
                ratio = taken / processor_time(sandbox, ["-c", "pass"])
                ratios.setdefault(name, {}).setdefault(sessions, []).append(ratio)
    print(f"{'':24}" + "".join(f"{f'{10 * sessions:,} calls':>14}" for sessions in SESSIONS))
    for name, by_size in ratios.items():
        print(f"{name:24}" + "".join(f"{median(each):13.1f}x" for each in by_size.values()))


if __name__ == "__main__":
    main()
