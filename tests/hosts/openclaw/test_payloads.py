"""The OpenClaw adapter as the plugin runs it: one process, fed the events that OpenClaw fires."""

import itertools
import json
import subprocess
import sys
import time

import pytest
from support.sandbox import ROOT

from loopbreak import Guard
from loopbreak.stores import SQLiteStore

ENTRY = [sys.executable, "-I", "-S", str(ROOT / "src/loopbreak/hosts/entry.py"), "openclaw"]
TEST = ("exec", {"command": "npm test"})
READ = ("read", {"path": "a.txt"})


def text(words, **details):
    return {"content": [{"type": "text", "text": words}], "details": details}


def exited(status, output="1 failing"):
    return text(f"{output}\n\n(Command exited with code {status})", status="completed", exitCode=status)


def error(words):
    return text(json.dumps({"status": "error", "error": words}), status="error", error=words)


class Host:
    """Each method is one model message, and gives the answers to its events, merged."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.ctx = {"sessionId": "s1", "sessionKey": "agent:main:main", "runId": "run-1"}
        self.extra = {"workspace": str(sandbox.project), "epoch": "first"}
        self.ids = (f"call|{number}" for number in itertools.count())
        self.process = subprocess.Popen(
            [*ENTRY, "serve"], env=sandbox.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def send(self, hook, event, ctx=None):
        print(json.dumps({"hook": hook, "event": event, "ctx": ctx or self.ctx, **self.extra}), file=self.process.stdin)
        self.process.stdin.flush()
        return {key: value for key, value in json.loads(self.process.stdout.readline()).items() if key != "id"}

    def new_message(self):
        return self.send("model_call_started", {"callId": f"model-{time.monotonic_ns()}"})

    def prompt(self, words="Go on.", source=None, sender=None):
        """Begins a run. `source` is what wrote an automatic prompt."""
        message = {"role": "user", "content": words}
        if source:
            message["provenance"] = {"kind": "inter_session", "sourceTool": source, "sourceSessionKey": sender}
        self.send("before_message_write", {"message": message})
        self.ctx["runId"] = f"run-{time.monotonic_ns()}"

    def reply(self, words="Thanks!", **fields):
        message = {"role": "assistant", "content": [{"type": "text", "text": words}], **fields}
        return self.new_message() | self.send("before_message_write", {"message": message})

    def call(self, call, result, cwd=None):
        return self.new_message() | self.fire(call, result, next(self.ids), cwd=cwd)

    def invalid(self, call):
        self.new_message()
        return self._after(call, error(f'Validation failed for tool "{call[0]}"'), next(self.ids))

    def wrapped(self, outer, inner, result=None):
        self.new_message()
        outer_id = next(self.ids)
        answers = self._before(outer, outer_id)
        for number, (call, gave) in enumerate(inner):
            inner_id = f"tool_search_code:{outer_id.replace('|', '_')}:{call[0]}:{number}"
            answers |= self.fire(call, gave, inner_id, middleware=False)
        return answers | self._finish(outer, result or text(f"report of {outer_id}"), outer_id)

    def fire(self, call, result, call_id, middleware=True, cwd=None):
        answers = self._before(call, call_id)
        if "block" in answers:
            return answers | self._after(call, error(f"Tool was blocked: {answers['block']}"), call_id)
        return answers | (
            self._finish(call, result, call_id, cwd) if middleware else self._after(call, result, call_id)
        )

    def _before(self, call, call_id):
        return self.send("before_tool_call", {"toolName": call[0], "params": call[1], "toolCallId": call_id})

    def _finish(self, call, result, call_id, cwd=None):
        event = {"toolName": call[0], "args": call[1], "toolCallId": call_id, "result": result}
        flagged = "error" in result["details"]
        answers = self.send("tool_result", {**event, "isError": flagged, "cwd": str(cwd or self.sandbox.project)})
        return answers | self._after(call, result, call_id)

    def _after(self, call, result, call_id):
        event = {"toolName": call[0], "params": call[1], "toolCallId": call_id, "result": result}
        return self.send("after_tool_call", {**event, "error": result["details"].get("error")})

    def incidents(self):
        return SQLiteStore(self.sandbox.store_file).incidents()


@pytest.fixture
def host(sandbox):
    host = Host(sandbox)
    yield host
    host.process.communicate()
    assert not sandbox.store_file.with_name("faults.log").exists()


def steps(answers):
    """The strongest thing that each answer does."""
    return [next((key for key in ("abort", "block", "note", "later") if key in answer), "-") for answer in answers]


def get_stuck(host):
    assert steps(host.call(TEST, exited(1)) for _ in range(3)) == ["-", "-", "block"]


def script(code="return await exec({command: 'npm test'})"):
    return ("exec", {"title": "Test", "code": code, "command": code})


def test_a_failing_command_is_refused_and_then_the_run_is_ended(host):
    answers = [host.call(TEST, exited(1, "token=hunter2")) for _ in range(5)]

    assert steps(answers) == ["-", "-", "block", "block", "abort"]
    assert "offer to fix, skip or abort" in answers[2]["block"]
    assert "npm test failed 2×" in answers[2]["log"]
    assert "turn: npm test failed 2× in a row. It is a deterministic error" in answers[4]["ending"]
    (incident,) = host.incidents()
    assert (incident["event"], incident["conversation"], incident["action"]) == ("LOOP_DETECTED", "openclaw:s1", "stop")
    assert b"hunter2" not in host.sandbox.store_file.read_bytes()


@pytest.mark.parametrize(("words", "tries"), [("File not found", 2), ("It broke", 3), ("429 Too Many Requests", 4)])
def test_each_class_of_error_gets_its_retries(host, words, tries):
    answers = [host.call(("web_fetch", {"url": "https://example.com"}), error(words)) for _ in range(tries + 1)]
    assert steps(answers) == ["-"] * tries + ["block"]


def test_fix_and_rerun_is_untouched(host):
    for number in range(5):
        assert host.call(TEST, exited(1)) == {}
        assert host.call(("write", {"path": "a.js", "content": str(number)}), text("Wrote 1 byte")) == {}


def test_invalid_arguments_end_the_run(host):
    assert steps(host.invalid(("read", {})) for _ in range(5)) == ["-"] * 4 + ["abort"]


def test_a_corrected_call_gets_no_note_about_the_invalid_ones(host):
    for _ in range(4):
        host.invalid(("read", {}))
    assert host.call(READ, text("hello")) == {}


def test_with_abort_off_calls_are_only_refused(host):
    host.extra["config"] = {"abort": False}
    assert steps(host.call(TEST, exited(1)) for _ in range(9)) == ["-", "-"] + ["block"] * 7
    answers = [host.invalid(("read", {})) for _ in range(6)]
    assert steps(answers) == ["-"] * 6
    assert any("abort setting is off" in answer.get("log", "") for answer in answers)


def test_copies_in_one_message_are_one_strike(host):
    get_stuck(host)
    assert steps(host.fire(TEST, exited(1), next(host.ids)) for _ in range(8)) == ["block"] * 8


def test_call_ids_that_repeat_in_each_message_still_count(host):
    host.ids = itertools.repeat("call_0")
    get_stuck(host)


def test_a_new_run_starts_over(host):
    get_stuck(host)
    host.ctx["runId"] = "run-2"
    assert host.call(READ, text("hello")) == {}
    assert host.incidents()[0]["resolution"] == "a new prompt"
    get_stuck(host)


def test_another_session_neither_shares_nor_clears_the_history(host):
    get_stuck(host)
    first, host.ctx = host.ctx, {"sessionId": "s2", "sessionKey": "agent:main:other", "runId": "run-2"}
    get_stuck(host)
    host.send("message_received", {"content": "hi"}, {"sessionKey": "agent:main:other"})
    host.ctx = first
    assert "block" in host.call(TEST, exited(1))


def test_a_chat_message_during_the_run_lifts_the_refusal(host):
    get_stuck(host)
    host.send("message_received", {"content": "I fixed it"}, {"sessionKey": "agent:main:main"})
    get_stuck(host)


def test_another_process_can_clear_the_history(host):
    get_stuck(host)
    Guard(conversation="openclaw:s1", store=SQLiteStore(host.sandbox.store_file)).reset()
    get_stuck(host)


def test_a_lost_event_may_have_been_the_fix(host):
    get_stuck(host)
    host.extra["epoch"] = "second"
    get_stuck(host)


@pytest.mark.parametrize(("reason", "resolution"), [("new", "the agent ended"), ("compaction", None)])
def test_the_end_of_a_session_closes_its_incidents(host, reason, resolution):
    get_stuck(host)
    host.send("session_end", {"sessionId": "s1", "reason": reason})
    assert host.incidents()[0]["resolution"] == resolution


def test_a_read_after_a_compaction_is_no_repeat(host):
    host.call(READ, text("hello"))
    host.call(READ, text("hello"))
    host.send("after_compaction", {"compactedCount": 12})
    assert steps(host.call(READ, text("hello")) for _ in range(3)) == ["-", "-", "note"]


def test_a_subagent_is_asked_to_report_back(host):
    host.ctx["sessionKey"] = "agent:main:subagent:1"
    answers = [host.call(TEST, exited(1)) for _ in range(5)] + [host.call(READ, text("hello"))]
    assert steps(answers) == ["-", "-"] + ["block"] * 4
    assert "Report back now" in answers[-1]["block"]
    assert host.call(("structured_output", {"result": "stuck"}), text("Recorded.")) == {}


def test_a_stopped_subagent_that_does_not_report_is_ended(host):
    host.ctx["sessionKey"] = "agent:main:subagent:1"
    assert steps(host.call(TEST, exited(1)) for _ in range(8))[4:] == ["block"] * 3 + ["abort"]


@pytest.mark.parametrize("outer", [("tool_call", {"id": "read", "args": READ[1]}), script()], ids=["tool", "script"])
def test_a_wrapped_call_counts_once_and_its_note_rides_on_the_wrapper(host, outer):
    answers = [host.wrapped(outer, [(READ, text("hello"))]) for _ in range(6)]
    assert steps(answers) == ["-", "-", "note", "-", "note", "block"]
    assert "read a.txt gave the same result 3×" in answers[2]["note"]


def test_rewording_the_script_does_not_hide_the_loop(host):
    answers = [host.wrapped(script(f"// try {number}"), [(TEST, exited(1))]) for number in range(5)]
    assert steps(answers) == ["-", "-", "block", "block", "abort"]


def test_a_refusal_that_a_script_swallows_still_reaches_the_model(host):
    get_stuck(host)
    swallowed = host.wrapped(script(), [(TEST, exited(1))])
    assert swallowed["note"] == swallowed["block"]
    assert "note" not in host.wrapped(script(), [(TEST, exited(1))], text(swallowed["block"]))


def test_a_script_may_retry_as_often_as_it_likes(host):
    assert host.wrapped(script(), [(TEST, exited(1))] * 40 + [(TEST, exited(0, "ok"))]) == {}
    assert host.wrapped(script(), [(TEST, exited(0, "ok"))]) == {}


def test_a_script_that_waits_before_each_try_is_waiting(host):
    waits = script("await new Promise(done => setTimeout(done, 15_000)); return await exec({command: 'npm test'})")
    assert steps(host.wrapped(waits, [(TEST, exited(1))]) for _ in range(12)) == [*"-" * 9, "note", "-", "-"]


def test_a_wrapper_that_fails_before_it_calls_anything_counts_itself(host):
    unknown = ("tool_call", {"id": "openclaw:core:nosuch", "args": {}})
    answers = [host.wrapped(unknown, [], error("Unknown tool id: nosuch")) for _ in range(5)]
    assert steps(answers) == ["-", "-", "note", "note", "abort"]
    assert "nosuch failed" in answers[2]["note"]


def test_a_scripts_counters_are_no_news(host):
    reports = (text(str(count), error="SyntaxError: Unexpected", telemetry={"callCount": count}) for count in range(3))
    assert steps(host.wrapped(script("}"), [], report) for report in reports) == ["-", "-", "note"]


def test_background_commands_and_their_polls_are_untouched(host):
    poll = ("process", {"action": "poll", "sessionId": "calm-river"})
    running = text("Command still running (session calm-river)", status="running")
    assert host.call(TEST, running) == {}
    for _ in range(8):
        assert host.call(poll, text("(no new output)\n\nProcess still running.", status="running")) == {}
    assert "while it still runs" in host.call(TEST, running)["note"]


def test_a_search_with_no_match_is_no_failure(host):
    answers = [host.call(("exec", {"command": "grep x a.txt"}), exited(1, "(no output)")) for _ in range(3)]
    assert steps(answers) == ["-", "-", "note"]


def test_different_images_are_different_results(host):
    for number in range(8):
        shot = text("Read image file")
        shot["content"].append({"type": "image", "data": "abcdefgh"[number] * 99, "mimeType": "image/png"})
        assert host.call(("read", {"path": "shot.png"}), shot) == {}


def test_openclaws_own_warning_is_no_news(host):
    warned = text("hello")
    warned["content"].append({"type": "text", "text": "[System note: Tool-loop warning after 10 repeated calls.]"})
    assert steps(host.call(READ, result) for result in (text("hello"), text("hello"), warned)) == ["-", "-", "note"]


def test_a_session_that_works_outside_the_workspace_is_followed(host):
    elsewhere = host.sandbox.root / "worktree"
    elsewhere.mkdir()
    assert steps(host.call(TEST, exited(1), cwd=elsewhere) for _ in range(3)) == ["-", "-", "block"]


def test_the_workspaces_settings_are_read_at_each_turn(host):
    settings = host.sandbox.project / "loopbreak.toml"
    settings.write_text("retries = 0\n")
    answers = [host.call(TEST, exited(1)) for _ in range(4)]
    assert "loopbreak.toml: retries" in answers[0]["tell"]
    assert f"Tell the user: {answers[0]['tell']}" in answers[0]["note"]
    assert steps(answers[1:]) == ["-", "note", "-"] and not any("tell" in answer for answer in answers[1:])

    settings.write_text('mode = "observe"\n')
    host.ctx["runId"] = "run-2"
    assert [host.call(TEST, exited(1)) for _ in range(7)] == [{}] * 7
    assert host.incidents()[0]["enforced"] is False


def test_the_skills_threshold_governs_the_plugin(host):
    check = (sys.executable, ROOT / "skills/loop-circuit-breaker/check.py")
    (host.sandbox.project / "loopbreak.toml").write_text("retries.deterministic = 1\n")
    host.sandbox.run(*check, "--set-threshold", "4")
    assert [("block" in host.call(TEST, exited(1))) for _ in range(5)] == [False] * 4 + [True]

    (host.sandbox.home / ".openclaw/skill-state/loop-circuit-breaker/state.json").write_text("{")
    host.prompt()
    assert "state.json is not JSON" in host.reply()["tell"]
    host.prompt()
    assert host.reply() == {}
    get_stuck(host)


def test_an_automatic_prompt_lifts_no_refusal_but_a_persons_does(host):
    get_stuck(host)
    host.reply()
    host.prompt(source="heartbeat")
    assert "block" in host.call(TEST, exited(1))
    host.send("before_message_write", {"message": {"role": "user", "content": "I fixed it."}})
    host.prompt(source="sessions_send")
    get_stuck(host)


def test_a_model_call_for_a_summary_begins_no_turn(host):
    get_stuck(host)
    host.send("model_call_started", {"callId": "summary"}, {**host.ctx, "runId": "run-1:compaction"})
    assert "block" in host.call(TEST, exited(1))


def test_agents_that_thank_each_other_are_reminded_and_then_stopped(host):
    answers = []
    for _ in range(6):
        host.prompt("Thank you!", "sessions_send")
        answers.append(host.reply())
    assert steps(answers) == ["-", "-", "later", "-", "-", "abort"]
    assert "6 automatic turns in a row brought nothing new" in answers[-1]["ending"]


def test_automatic_turns_that_do_work_or_bring_reports_are_untouched(host):
    for number in range(8):
        host.prompt(source="sessions_send")
        assert host.call(("read", {"path": f"{number}.txt"}), text("abcdefgh"[number] * 9)) | host.reply() == {}
    for number in range(8):
        host.prompt(source="subagent_announce", sender=f"agent:main:subagent:{number}")
        assert host.call(("sessions_yield", {}), text("yielded")) | host.reply("NO_REPLY") == {}


def test_a_second_chant_ends_the_run_and_a_copy_of_a_reply_is_none(host):
    chant = "Let me check the cache. " * 200
    answers = [host.reply(chant), host.reply(chant, provider="openclaw"), host.reply(chant)]
    assert steps(answers) == ["later", "-", "abort"]


@pytest.mark.parametrize("limit", ["tokens = 2500", "cost = 0.25"])
def test_a_budget_ends_the_run(host, limit):
    (host.sandbox.project / "loopbreak.toml").write_text(f"rules.budget.{limit}")
    usage = {"input": 100, "cacheRead": 800, "output": 100, "cost": {"total": 0.1}}
    assert steps(host.reply("", usage=usage) for _ in range(3)) == ["-", "later", "abort"]


def spawn(host, task, child):
    accepted = text(f"accepted {child}", status="accepted", childSessionKey=child, expectsCompletionMessage=True)
    return host.call(("sessions_spawn", {"task": task, "label": child[-5:]}), accepted)


def test_one_task_for_subagents_side_by_side_gets_a_reminder(host):
    answers = [spawn(host, "Fix the build.", f"agent:main:subagent:{number}") for number in range(3)]
    assert steps(answers) == ["-", "-", "note"]
    assert "the same task went to 3 subagents" in answers[2]["note"]


@pytest.mark.parametrize(("is_same", "expected"), [(True, "note"), (False, "-")])
def test_reworded_tasks_are_judged_by_their_reports(host, is_same, expected):
    answers = []
    for word in ("build", "compile", "assemble", "make"):
        answers.append(spawn(host, f"Now {word} it.", child := f"agent:main:subagent:{word}"))
        report = f"I could not {'go on' if is_same else word}, as the registry refuses our token."
        host.prompt(f"task: {word}\n<prompt-data>\n{report}\n</prompt-data>", "subagent_announce", child)
    assert steps(answers) == ["-", "-", "-", expected]


def test_one_process_for_each_event_gives_the_same_refusal(sandbox):
    def send(hook, number):
        event = {"toolName": "exec", "params": TEST[1], "toolCallId": f"call{number}", "result": exited(1)}
        message = {"hook": hook, "event": event, "ctx": {"sessionId": "s1", "runId": "run-1"}}
        return sandbox.run(*ENTRY, input=json.dumps(message)).stdout

    assert [send(hook, number) for number in (1, 2) for hook in ("before_tool_call", "after_tool_call")] == [""] * 4
    assert "block" in json.loads(send("before_tool_call", 3))


@pytest.mark.parametrize("result", [None, "plain", 7, [], {"content": None}, {"content": [None], "details": "x"}])
def test_results_of_any_shape_are_taken(host, result):
    assert host.send("after_tool_call", {"toolName": "exec", "params": None, "result": result}) == {}


def test_the_manifests_carry_the_packages_version():
    from loopbreak import __version__

    for name in ("package.json", "openclaw.plugin.json"):
        assert json.loads((ROOT / "plugins/openclaw" / name).read_text())["version"] == __version__
