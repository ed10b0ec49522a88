"""What the real Copilot CLI cannot be made to do at will, in payloads of its shape. The hook runs on Python 3.9."""

import itertools
import json

import pytest
from support.command_hooks import ENTRY
from support.commands import write
from support.sandbox import installed

pytestmark = pytest.mark.real_programs

MAKE = {"toolName": "bash", "toolArgs": {"command": "make"}}
FAILURE = {"resultType": "success", "textResultForLlm": "No rule\n<shellId: 0 completed with exit code 2>"}


class Hooks:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.transcript = write(sandbox.home / ".copilot/session-state/s1/events.jsonl", "")
        self._times = itertools.count(1)
        self.send(prompt="Build it.")

    def send(self, **fields):
        payload = {"sessionId": "s1", "timestamp": next(self._times), "cwd": str(self.sandbox.project), **fields}
        done = self.sandbox.run(
            installed("python39/bin/python"), "-I", "-S", ENTRY, "copilot", input=json.dumps(payload)
        )
        assert (done.returncode, done.stderr) == (0, "")
        assert not self.sandbox.store_file.with_name("faults.log").exists()
        return json.loads(done.stdout or "{}")

    def make(self):
        """Whether it ran, in a host that never asks for permission."""
        runs = "permissionDecision" not in self.send(**MAKE)
        if runs:
            self.send(**MAKE, toolResult=FAILURE)
        return "." if runs else "x"

    def record(self, kind, **data):
        with self.transcript.open("a") as stream:
            stream.write(json.dumps({"type": kind, "id": str(next(self._times)), "data": data}) + "\n")


@pytest.fixture
def hooks(sandbox):
    return Hooks(sandbox)


def test_if_no_permission_is_asked_for_a_stopped_command_runs_only_once(hooks):
    assert "".join(hooks.make() for _ in range(7)) == "..xx.xx"


def test_replies_that_arrive_in_a_bunch_are_no_idle_turns(hooks):
    for number in range(8):
        hooks.record("assistant.message", content=f"Step {number}.")
    assert hooks.send(**MAKE) == {}


def test_a_chant_is_noticed_and_the_second_one_stops(hooks):
    look = {"toolName": "view", "toolArgs": {"path": "a"}}
    hooks.record("assistant.message", content="I will check the file again. " * 100)
    assert "over and over" in hooks.send(**look)["additionalContext"]
    assert hooks.send(**MAKE) == {}
    hooks.record("assistant.message", reasoningText="Let me think. " * 100)
    assert "over and over" in hooks.send(**look)["permissionDecisionReason"]


def test_credits_count_towards_a_cost_budget(hooks, sandbox):
    (sandbox.project / "loopbreak.toml").write_text("[rules.budget]\ncost = 0.5")
    hooks.send(prompt="Go on.")
    hooks.record("session.usage_record", usage={"inputTokens": 9, "copilotUsage": {"totalNanoAiu": 60e9}})
    assert hooks.send(**MAKE) == {}
    answer = hooks.send(toolName="bash", toolInput={"command": "make"}, permissionSuggestions=[])
    assert answer["interrupt"]
    assert "$0.60 of its $0.50" in answer["message"]


def test_a_person_who_repeats_a_prompt_is_not_taken_for_a_hook(hooks):
    for _ in range(2):
        assert hooks.make() + hooks.make() == ".."
        hooks.send(stopReason="end_turn", stop_hook_active=False)
        hooks.send(prompt="Build it.")


@pytest.mark.parametrize(("reason", "third_try"), [("complete", "x"), ("user_exit", ".")])
def test_the_history_outlasts_the_end_of_an_autopilot_turn(hooks, reason, third_try):
    hooks.make(), hooks.make()
    hooks.send(reason=reason)
    assert hooks.make() == third_try


def test_a_compaction_lets_the_model_read_again(hooks):
    look = {"toolName": "view", "toolArgs": {"path": "a"}}
    for number in range(4):
        assert hooks.send(**look) == {}
        assert hooks.send(**look, toolResult={"resultType": "success", "textResultForLlm": "text"}) == {}
        if number == 1:
            hooks.send(trigger="auto", customInstructions="")
