"""The meter, the button and the commands, in the real terminal."""

import json
import threading
import tomllib

import pytest
from support.claude_code import bash, failing_test, refused, subagent, wait_until
from support.sandbox import installed

pytestmark = pytest.mark.real_programs

METER = "stuck: npm test failed 2× in a row [ unstick ]"
VITEST_FILE = """
import { appendFileSync } from "node:fs";
import { expect, test } from "vitest";
appendFileSync(TALLY, ".");
test("total", () => expect(100 + 5).toBe(120));
test("empty", () => expect([].length).toBe(0));
"""
OTHER_MOD = """
export function register(on) {
  on('ui.render', { component: 'AbovePrompt' }, async ($, e, next) => {
    const { Box, Text } = $.ui.resolve(e)
    return h(Box, { flexDirection: 'column' }, h(Text, {}, 'another band'), await next(e))
  })
}
"""


class Pause:
    """A step at which the model thinks until the test lets it go on."""

    def __init__(self, then):
        self.reached, self._released, self._then = threading.Event(), threading.Event(), then

    def __call__(self):
        self.reached.set()
        self._released.wait(120)
        return self._then

    def release(self):
        self._released.set()


def add_other_mod(claude):
    folder = claude.sandbox.root / "other"
    (folder / ".claude-plugin").mkdir(parents=True)
    (folder / "hooks").mkdir()
    (folder / ".claude-plugin/plugin.json").write_text(json.dumps({"name": "other", "version": "1.0.0"}))
    (folder / "hooks/hooks.json").write_text(json.dumps({"modules": ["./register.js"]}))
    (folder / "hooks/register.js").write_text(OTHER_MOD)
    claude.plugins.append(folder)


@pytest.mark.parametrize(("route", "how"), [("held", "button"), ("held", "command"), ("per-event", "command")])
def test_unsticking_mid_turn_lets_the_refused_call_run(start_claude, route, how):
    claude = start_claude(route)
    add_other_mod(claude)
    test = failing_test(claude)
    after_one, after_two, after_refusal = (Pause(test.call) for _ in range(3))
    claude.model.scripts["go"] = [test.call, after_one, after_two, after_refusal]
    with claude.terminal() as terminal:
        terminal.type("go")
        wait_until(after_one.reached.is_set)
        assert "stuck" not in terminal.wait_for("another band")
        after_one.release()
        assert "another band" in terminal.wait_for(METER)
        after_two.release()
        wait_until(after_refusal.reached.is_set)
        assert (test.runs, refused(claude.model.results())) == (2, [2])

        requests = len(claude.model.requests)
        terminal.click("[ unstick ]") if how == "button" else terminal.type("/unstick")
        terminal.wait_for("stuck:", present=False)
        assert len(claude.model.requests) == requests
        after_refusal.release()
        terminal.wait_for("All done.")
    assert test.runs == 3


def test_real_vitest_gets_the_meter_at_its_second_failure_and_its_third_try_is_refused(claude):
    tally = claude.sandbox.root / "vitest.tally"
    (claude.project / "cart.test.mjs").write_text(VITEST_FILE.replace("TALLY", json.dumps(str(tally))))
    (claude.project / "package.json").write_text(json.dumps({"name": "cart", "scripts": {"test": "vitest run"}}))
    (claude.project / "node_modules").symlink_to(installed("js-runners/node_modules"))
    for program in ("node", "npm"):
        claude.sandbox.offer(program, installed(f"node/bin/{program}"))
    claude.sandbox.env["npm_config_update_notifier"] = "false"
    test = bash("npm test", description="Run the tests")
    after_one, after_two, after_refusal = Pause(test), Pause(test), Pause("Stuck.")
    claude.model.scripts["Fix the tests."] = [test, after_one, after_two, after_refusal]
    with claude.terminal() as terminal:
        terminal.type("Fix the tests.")
        wait_until(after_one.reached.is_set)
        assert "stuck:" not in terminal.screen()
        after_one.release()
        terminal.wait_for(METER)
        after_two.release()
        screen = terminal.wait_for("[loopbreak: not run]")
        print(screen)  # The README shows this.
        after_refusal.release()
        terminal.wait_for("Stuck.")
    first, _, refusal = claude.model.results("Fix the tests.")
    assert "expected 105 to be 120" in first and "Duration" in first
    assert (tally.read_text(), refused([refusal]), METER in screen) == ("..", [0], True)


def test_the_meter_marks_a_subagent_shows_other_rules_and_clears(claude):
    test = failing_test(claude)
    (claude.project / "notes.txt").write_text("the same as ever\n")
    in_subagent, after_reads, after_news = Pause("Reporting back."), Pause(bash("ls")), Pause("Finished.")
    # The subagent runs in the background, and reads in the meantime would count as waiting for it.
    claude.model.scripts["go"] = [subagent("spin"), "Waiting.", *[bash("cat notes.txt")] * 3, after_reads, after_news]
    claude.model.scripts["spin"] = [test.call, test.call, in_subagent]
    with claude.terminal() as terminal:
        terminal.type("go")
        terminal.wait_for("stuck (subagent): npm test failed 2× in a row")
        in_subagent.release()
        assert "(subagent)" not in terminal.wait_for("stuck: cat gave the same result 3× in a row")
        after_reads.release()
        terminal.wait_for("stuck:", present=False)
        after_news.release()


def test_compaction_keeps_the_history_and_clear_drops_it(claude):
    test = failing_test(claude)
    claude.model.scripts["go"] = [test.call, test.call]
    with claude.terminal() as terminal:
        terminal.type("go")
        terminal.wait_for("All done.")
        terminal.type("/compact")
        assert METER in terminal.wait_for("Compacted")
        terminal.type("/clear")
        terminal.wait_for("stuck:", present=False)


def test_the_guard_goes_on_after_an_interrupt(claude):
    test = failing_test(claude)
    started = claude.sandbox.root / "started"
    claude.model.scripts.update(go=[bash(f"touch {started}; tail -f /dev/null")], again=[*[test.call] * 3, "Stuck."])
    with claude.terminal() as terminal:
        terminal.type("go")
        wait_until(started.exists)
        terminal.press("Escape")
        terminal.wait_for("Interrupted")
        terminal.type("again")
        terminal.wait_for("Stuck.")
    assert (test.runs, refused(claude.model.results("again"))) == (2, [2])


def test_status_allow_and_mode_give_a_false_alarm_a_lasting_remedy(claude):
    test = failing_test(claude)
    config = claude.project / "loopbreak.toml"
    config.write_text("# Our team's settings\n")
    claude.model.scripts.update(
        go=[*[test.call] * 3, "Stuck."], again=[*[bash("npm test -x")] * 4, "Tried four times."]
    )
    with claude.terminal() as terminal:
        terminal.type("go")
        terminal.wait_for("Stuck.")
        terminal.type("/loopbreak status")
        assert "Mode: enforce" in terminal.wait_for("refuse: npm test failed 2× in a row (open)")
        terminal.type("/loopbreak allow it is flaky")
        terminal.wait_for("Bash(npm test *) is now allowed")
        terminal.type("again")
        terminal.wait_for("Tried four times.")
        terminal.type("/loopbreak mode observe")
        terminal.wait_for("Mode set to observe")
    assert test.runs == 6
    assert "Mode: enforce" not in claude.model.everything_sent()
    assert "# Our team's settings" in config.read_text()
    allowed = {"match": "Bash(npm test *)", "role": "allow", "why": "it is flaky"}
    assert tomllib.loads(config.read_text()) == {"mode": "observe", "tools": [allowed]}


def test_status_shows_an_earlier_session_and_a_pause_lets_a_loop_run(claude):
    test = failing_test(claude)
    claude.run([test.call] * 3)
    claude.model.scripts["again"] = [*[test.call] * 4, "Tried four times."]
    with claude.terminal() as terminal:
        terminal.type("/loopbreak status")
        assert "refuse: npm test failed 2× in a row" in terminal.wait_for("Other sessions:")
        terminal.type("/loopbreak pause")
        terminal.wait_for("Paused for this session")
        terminal.type("again")
        terminal.wait_for("Tried four times.")
    assert test.runs == 6
