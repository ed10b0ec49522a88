"""All that a scan prints."""

import re
from textwrap import dedent

from support import transcripts as write
from support.transcripts import FAILING, LOOP, PROMPT, Step, edit, read, shell

REFUSED = Step("Bash", FAILING.args, "[loopbreak: not run] Once is enough.", True)


def trimmed(text):
    return re.sub(r"(?m) +$", "", text).replace("\N{EN DASH}", "-")


def test_loops_guarded_runs_and_totals(scan):
    scan.write("stop_at = 4", "loopbreak.toml")  # Room for a right, a guarded and a wrong refusal in one loop.
    scan.write(write.trace([*[FAILING] * 3, REFUSED, shell("npm test", "12 passed"), FAILING], "nightly"), "a.jsonl")
    scan.write(write.claude_code(LOOP[:5], "b", isSidechain=True, agentId="1")[:-1], "b.jsonl")
    scan.write(write.openai_chat([PROMPT, *[FAILING] * 4]), "c.jsonl")
    scan.write(write.trace([REFUSED]), "d.jsonl")
    scan.write({"events": [{"type": "call", "tool": "edit"}] * 3}, "e.jsonl")
    shown = scan("a.jsonl", "b.jsonl", "c.jsonl", "d.jsonl", "e.jsonl", "gone.jsonl", status=2)
    assert trimmed(shown) == dedent("""\
          STOP   npm test failed 2× in a row
                 a.jsonl:1
                 run            nightly
                 rule           repeated-failure
                 steps in       at call 3 of 6; stops it at call 6
                 spent after    2 calls, 20 s
                 guarded        loopbreak was there, and refused call 4
                 right          refused calls 3, 6 did bring the same result again
                 wrong          refused call 5 brought another result

         REFUSE  npm test failed 2× in a row
                 c.jsonl:7
                 rule           repeated-failure
                 steps in       at call 3 of 4
                 spent after    2 calls
                 right          refused calls 3-4 did bring the same result again

         REFUSE  npm test failed 2× in a row
                 b.jsonl:12
                 run            b/agent-1
                 rule           repeated-failure
                 steps in       at call 4 of 4, in a subagent
                 spent after    nothing
                 whole run      4 calls, 30 s, 4,400 tokens, price unknown
                 unknown        refused call 4 cannot be checked against the recording

        GUARDED  1 call refused, 0 turns stopped
                 d.jsonl

        3 loops in 3 of 5 runs (18 calls)
          verdicts       0 reminders, 6 refusals, 1 stop
          spent after    4 calls, 20 s
                         22.2% of all calls
                         time and tokens only where the log records them
          spent in all   18 calls, 1 min 24 s, 4,400 tokens, price unknown
          guarded        2 calls refused, 0 turns stopped, in 2 runs
          unsure         1 run may hide a loop; the messages above say why
          right          4 of 5 refused calls; the recording cannot tell for 1 refused call
          incomplete     the recording lacks the arguments or result of 4 calls
          left out       1 that could not be read; see the errors
        """)


def test_a_loop_with_no_call(scan):
    turn = [{"type": "text", "text": "Done.", "tokens": 100, "cost": 0.25}, {"type": "user", "automatic": True}]
    run = scan.run([{"type": "user"}, *turn * 6])
    reason = run["turn_verdicts"][-1]["reason"]
    stop = {"event": 12, "action": "stop", "rule": "idle-turns", "count": 6, "reason": reason, "line": 13}
    assert run["turn_verdicts"][-1] == {**stop, "grade": "proven"}
    assert trimmed(scan("run.jsonl")).replace(reason, "REASON") == dedent("""\
          STOP   REASON
                 run.jsonl:7
                 rule           idle-turns
                 steps in       before any call; stops it at line 13
                 spent after    3 replies, 300 tokens, $0.75
                 whole run      0 calls, 600 tokens, $1.50

        1 loop in 1 of 1 run (0 calls)
          verdicts       1 reminder, 0 refusals, 1 stop
          spent after    3 replies, 300 tokens, $0.75
          spent in all   0 calls, 600 tokens, $1.50
        """)


def test_details_and_a_repeat_with_no_verdict(scan):
    plan = read("plan.md", "Ship it.")
    story = [*LOOP[:5], PROMPT, *(step for name in "abc" for step in (plan, read(name, name)))]
    [verdict] = scan.run(write.trace(story), "--details")["verdicts"]
    assert (verdict["arguments"], verdict["result"]) == ('{"command": "npm test"}', FAILING.output)
    assert trimmed(scan("run.jsonl", "--details", "--why")) == dedent("""\
         SILENT  Read plan.md ran 3× from call 5 with no verdict
                 run.jsonl:1
                 because        other calls brought news in between
                 to catch it    add this to loopbreak.toml:
                     [[tools]]
                     match = "Read(plan.md)"
                     max_identical = 2

         REFUSE  npm test failed 2× in a row
                 run.jsonl:1
                 run            run-1
                 rule           repeated-failure
                 steps in       at call 4 of 10
                 spent after    1 call, 10 s
                 right          refused call 4 did bring the same result again
                 arguments      {"command": "npm test"}
                 result         Exit code 1
                                Cannot find module 'left-pad'

        1 loop in 1 of 1 run (10 calls)
          verdicts       0 reminders, 1 refusal, 0 stops
          spent after    1 call, 10 s
                         10.0% of all calls
          right          1 of 1 refused call
        """)


def test_the_longest_repeats_come_first_and_all_lists_the_rest(scan):
    story = [step for at in range(24) for step in (FAILING, edit("a.js", "x", "y" * (at + 1)))]
    scan.write([write.trace(story[: 2 * tries]) for tries in range(3, 25)])
    scan.write("rules.fruitless-edits.enabled = false", "loopbreak.toml")
    assert re.findall(r"ran (\d+)×", scan("run.jsonl", "--why")) == [str(tries) for tries in range(24, 4, -1)]
    assert "… and 2 shorter repeats; --all lists them." in scan.out
    assert (scan("run.jsonl", "--why", "--all").count(" ran "), "shorter" in scan.out) == (22, False)


def test_a_loop_is_placed_by_its_call_where_the_reason_names_none(scan):
    cycle = [read("a.md", "Ay."), read("b.md", "Bee."), read("c.md", "See.")]
    assert re.search(r"rule +no-progress, at Read [abc].md", scan(scan.write(write.trace(cycle * 5))))
    events = [*write.trace(cycle)["events"], {"type": "text", "text": "Let me check the cache. " * 200}]
    assert re.search(r"rule +chant *\n +steps in +after call 3 of 3", scan(scan.write({"events": events})))


def test_a_narrow_terminal_folds_no_setting_and_no_place(scan, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    plan = read("plans/for the next three releases.md", "Ship it.")
    file = scan.write(write.trace([step for name in "abc" for step in (plan, read(name, name))]), f"{'long ' * 9}.json")
    assert 'match = "Read(plans/for the next three releases.md)"\n' in scan(file, "--why")
    assert f"{file}:1\n" in scan.out


def test_loops_that_are_left_out_are_counted_and_a_run_is_named_once(scan):
    for number in range(22):
        scan.write(write.trace(LOOP, f"job-{number}"), f"runs/job-{number}.jsonl")
    assert "… and 2 smaller loops; --all lists them." in scan("runs")
    assert "smaller" not in scan("runs", "--all")
    assert scan.out.count("job-") == 22


def test_a_recording_that_hides_refusals_passes_no_check_for_a_stop_although_it_shows_a_loop(scan):
    file = scan.write(write.codex_exec([PROMPT, *[FAILING] * 3]))
    assert "REFUSE" in scan(file)
    scan(file, "--fail-on", "stop", status=2)
