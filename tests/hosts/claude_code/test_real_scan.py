"""`scan` finds, in what the real Claude Code wrote, the verdicts that were given live."""

import json

import pytest
from support.claude_code import Counted, bash, failing_test, refused, subagent, wait_until

pytestmark = pytest.mark.real_programs


def scan(claude, *argv, **options):
    done = claude.sandbox.loopbreak("scan", "--json", *argv, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return sorted(map(json.loads, done.stdout.splitlines()), key=lambda run: len(run["id"]))


def scan_stream(claude, events):
    [run] = scan(claude, "-", input="\n".join(map(json.dumps, events)))
    return run


def calls_with(run, *actions):
    return [found["call"] for found in run["verdicts"] if found["action"] in actions]


def reminded(model):
    """The positions of the calls that a reminder followed, where each message holds one call."""
    notes = model.notes()
    return [at for at in range(len(notes) - 1) if notes[at + 1] > notes[at]]


@pytest.mark.parametrize("route", ["held", "per-event", "classic"])
def test_the_transcript_and_the_stream_give_the_live_verdicts(start_claude, route):
    claude = start_claude(route)
    notes, gate = claude.project / "notes.txt", claude.sandbox.root / "gate"
    notes.write_text("the same as ever\n")
    failing = bash("ls no-such-file")
    Counted(claude, f"until [ -e {gate} ]; do sleep 0.1; done", name="npm")

    def after_the_job():
        gate.touch()
        wait_until(lambda: any("<task-id>" in file.read_text() for file in claude.transcripts()))
        return bash("pwd")

    job = [bash("npm install", run_in_background=True), failing, failing, after_the_job, failing, failing]
    rereading = [("Read", {"file_path": str(notes)})] * 6
    no_match = [bash("grep absent notes.txt")] * 2
    fixing = [step for n in range(3) for step in (failing, ("Write", {"file_path": f"{n}.txt", "content": "x"}))]
    events = claude.run([*job, *rereading, *no_match, *fixing[1:], *[bash("exit 3")] * 7])

    live_refusals, live_reminders = refused(claude.model.results()), reminded(claude.model)
    assert (live_refusals, live_reminders) == ([5, 11, 21, 22], [8, 10])
    for run in (*scan(claude), scan_stream(claude, events)):
        assert (calls_with(run, "refuse"), calls_with(run, "remind")) == (live_refusals, live_reminders)
        assert calls_with(run, "stop") == [len(claude.model.results()) - 1]


@pytest.mark.parametrize("route", ["held", "per-event"])
def test_a_run_without_the_guard_shows_what_it_would_have_done(start_claude, route):
    claude = start_claude(route)
    claude.plugins = []
    failing = failing_test(claude).call
    events = claude.run([*[failing] * 4, subagent("help")], help=[failing] * 4)
    claude.run([], "--continue", prompt="/compact")
    claude.run([failing] * 2, "--continue", prompt="again")
    main, helper = scan(claude)
    assert (main["calls"], calls_with(main, "refuse"), calls_with(helper, "refuse")) == (7, [2, 3], [2, 3])
    assert all(found["borne_out"] for found in main["verdicts"])
    assert main["loops"][0]["wasted_tokens"] == 2 * 15
    assert calls_with(scan_stream(claude, events), "refuse") == [2, 3, 7, 8]


def turn_verdicts(run):
    return [(found["action"], found["rule"]) for found in run["turn_verdicts"]]


def test_idle_turns_are_found_as_they_were_live(claude):
    claude.add_stop_hook("echo 'Keep going.' >&2; exit 2")
    events = claude.run([])
    assert claude.incidents() == [("idle-turns", "stop")]
    for run in (*scan(claude), scan_stream(claude, events)):
        assert turn_verdicts(run) == [("remind", "idle-turns"), ("stop", "idle-turns")]


def test_chants_are_found_as_they_were_live(claude):
    events = claude.run(["I will now check the file once more. " * 500] * 2)
    assert claude.incidents() == [("chant", "stop")]
    for run in (*scan(claude), scan_stream(claude, events)):
        assert turn_verdicts(run) == [("remind", "chant"), ("stop", "chant")]


@pytest.mark.parametrize("tries", [0, 10])
def test_the_final_answer_alone_gives_no_all_clear(claude, tries):
    claude.model.scripts["go"] = [failing_test(claude).call] * tries
    answer = claude.sandbox.run(*claude.argv(), "--output-format", "json", "-p", "go").stdout
    done = claude.sandbox.loopbreak("scan", "--fail-on", "stop", "-", input=answer)
    assert done.returncode != 0
    assert "No loops" not in done.stdout
    assert "stream-json" in done.stdout + done.stderr
