"""One command-hook process: beside a Python that only imports what any hook would need, and among 64 busy agents."""

import json
import resource
import statistics
import sys
import tempfile
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.sandbox import ROOT, Sandbox

from loopbreak.core.state import MAX_ENTRIES
from loopbreak.hosts.process import answer
from loopbreak.stores import SQLiteStore
from loopbreak.stores.resident import ResidentStore

ROUNDS = 25
AGENTS = 64
PYTHON = [sys.executable, "-I", "-S"]
BASELINE = [*PYTHON, "-c", "import json, hashlib, re, sqlite3"]
HOOK = [*PYTHON, ROOT / "src/loopbreak/hosts/entry.py"]
OUTPUT = "FAILED tests/test_a.py::test_{} - assert 1 == 2\n1 failed, 23 passed in 1.29s"
# The events before and after a call, the tool's name, and the fields that carry a failure.
HOSTS = {
    "claude-code": ("PreToolUse", "PostToolUseFailure", "Bash", lambda text: {"error": f"Exit code 1\n{text}"}),
    "codex": ("PreToolUse", "PostToolUse", "Bash", lambda text: {"tool_response": text}),
    "gemini": (
        *("BeforeTool", "AfterTool", "run_shell_command"),
        lambda text: {"tool_response": {"llmContent": f"Output: {text}\nExit Code: 1"}},
    ),
}
WITH_SUBAGENTS = ("claude-code", "codex")  # Gemini CLI's hooks do not tell its agents apart.


def events(host, sandbox, number, agent=None):
    before, after, tool, failure = HOSTS[host]
    common = {"session_id": "s", "cwd": str(sandbox.project), "tool_name": tool, "tool_use_id": f"call_{number}"}
    common["tool_input"] = {"command": f"cd app && pytest -q tests/test_{number}.py 2>&1 | tail"}
    common |= {"agent_id": agent} if agent else {}
    end_of_message = {**common, "hook_event_name": "PostToolBatch", "tool_calls": []}
    return [
        {**common, "hook_event_name": before},
        {**common, "hook_event_name": after, **failure(OUTPUT.format(number))},
        *([end_of_message] if host == "claude-code" else []),
    ]


def processor_time(sandbox, argv, event):
    start = resource.getrusage(resource.RUSAGE_CHILDREN)
    sandbox.run(*argv, input=json.dumps(event))
    end = resource.getrusage(resource.RUSAGE_CHILDREN)
    return end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime


def filled(host, folder, agents):
    """Each agent has as many different calls as a history keeps. To save time, the subagents are copies of one."""
    sandbox, conversation = Sandbox(folder), f"{host}:s"
    sandbox.env["CLAUDE_CODE_SESSION_ID"] = "s"
    with mock.patch.dict("os.environ", sandbox.env, clear=True):
        memory, store = ResidentStore(), SQLiteStore()
        for number in range(-MAX_ENTRIES, 0):
            for agent in [None, "1"][:agents]:
                for event in events(host, sandbox, number, agent):
                    answer(host, json.dumps(event).encode(), memory)
        history, notes = memory._hold(conversation)
        for table in (history.agents, *notes.values()):
            if isinstance(table, dict) and "1" in table:
                table.update({str(agent): table["1"] for agent in range(2, agents)})
        store.update(conversation, lambda empty: vars(empty).update(vars(history)))
        store.update_notes(conversation, lambda empty: empty.update(notes))
    return sandbox


def check(host, sandbox, agents):
    faults = sandbox.store_file.with_name("faults.log")
    assert not faults.exists(), faults.read_text()
    history = SQLiteStore(sandbox.store_file).history(f"{host}:s")
    assert [len(agent.entries) for agent in history.agents.values()] == [MAX_ENTRIES] * agents
    assert history.results == min(agents, 2) * MAX_ENTRIES + ROUNDS


def measure(host, folder):
    counts = (1, AGENTS) if host in WITH_SUBAGENTS else (1,)
    sandboxes = {agents: filled(host, Path(folder, str(agents)), agents) for agents in counts}
    floor, times = [], {(agents, side): [] for agents in counts for side in (0, 1)}
    for number in range(ROUNDS):
        floor.append(processor_time(sandboxes[1], BASELINE, {}))
        for (agents, side), taken in times.items():
            event = events(host, sandboxes[agents], number)[side]
            taken.append(processor_time(sandboxes[agents], [*HOOK, host], event))
    for agents, sandbox in sandboxes.items():
        check(host, sandbox, agents)
    base, medians = statistics.median(floor), {key: statistics.median(taken) for key, taken in times.items()}
    print(
        f"a {host} hook: {medians[1, 0] / base:.2f} times the baseline before a call, {medians[1, 1] / base:.2f} after "
        f"(target 1.9; the baseline took {base * 1000:.0f} ms of processor time)"
    )
    if AGENTS in counts:
        before, after = (medians[AGENTS, side] / medians[1, side] for side in (0, 1))
        print(f"  among {AGENTS} busy agents: {before:.2f} times that before a call, {after:.2f} after (target 1.3)")


if __name__ == "__main__":
    for name in sys.argv[1:] or HOSTS:
        with tempfile.TemporaryDirectory() as temporary:
            measure(name, temporary)
