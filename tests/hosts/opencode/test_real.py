"""The real opencode 1 and 2 with our plugin. In `steps`, a dot is a call that ran and an x one that we refused."""

import json
import re

import pytest
from support.chat_model import TOKENS, Chanter, Script
from support.command_hooks import Terminal, add_failing_check, install, scan, scanned_steps, steps
from support.commands import write
from support.opencode import Kilo, Opencode, Opencode2
from support.sandbox import LOOPBREAK

from loopbreak.core.messages import NOTE_MARK
from loopbreak.stores import SQLiteStore

pytestmark = pytest.mark.real_programs

TO_A_STOP = [(2, "refuse"), (3, "refuse"), (4, "stop")]


@pytest.fixture(params=[Opencode, Opencode2], ids=["1", "2"])
def opencode(sandbox, request):
    host = request.param(sandbox)
    host.checks = add_failing_check(sandbox)
    host.check = host.shell("./check")
    install(sandbox, host.name)
    yield host
    host.close()
    assert not sandbox.store_file.with_name("faults.log").exists()


def only(kind):
    return pytest.mark.parametrize("opencode", [kind], indirect=True)


def edit(opencode, old, new, file="state.txt"):
    return ("edit", {opencode.path_key: file, "oldString": old, "newString": new})


def reminded(results):
    return [index for index, result in enumerate(results) for _ in range(result.count(NOTE_MARK))]


def verdicts(run):
    return [(verdict["call"], verdict["action"]) for verdict in run["verdicts"]]


def test_a_loop_is_refused_and_stopped_and_scan_finds_the_same_in_each_recording(opencode, sandbox):
    model = opencode.run(*[opencode.check] * 8, options=["--format", "json"])
    assert (steps(model.results), opencode.checks(), model.replies) == ("..xx", 2, 5)
    [ending] = [event for event in map(json.loads, opencode.process.stdout.splitlines()) if event["type"] == "error"]
    assert re.match("loopbreak stopped .*check failed 2×", ending["error"].get("data", ending["error"])["message"])
    assert opencode.process.returncode == 1
    [incident] = SQLiteStore(sandbox.store_file).incidents()
    assert (incident["rule"], incident["action"]) == ("repeated-failure", "stop")
    assert incident["resolution"] and incident["transcript"] == str(opencode.database)

    (sandbox.project / "run.jsonl").write_text(opencode.process.stdout)
    (sandbox.project / "export.json").write_text(opencode.export(ending["sessionID"]))
    for file in (opencode.database, opencode.database.parent, "run.jsonl", "export.json"):
        [run] = scan(sandbox, file)
        assert (run["id"], verdicts(run)) == (ending["sessionID"], TO_A_STOP)
    assert ending["sessionID"] in sandbox.loopbreak("scan", "--json").stdout
    assert sandbox.loopbreak("doctor", env=opencode.env).returncode == 0

    assert sandbox.loopbreak("uninstall", "opencode").returncode == 0
    assert steps(opencode.run(*[opencode.check] * 4).results) == "...."
    unguarded = next(run for run in scan(sandbox, opencode.database) if run["id"] != ending["sessionID"])
    assert (verdicts(unguarded), unguarded["loops"][0]["wasted_tokens"]) == ([(2, "refuse"), (3, "refuse")], 2 * TOKENS)


def test_healthy_work_is_untouched(opencode, sandbox):
    (sandbox.project / "web").mkdir()
    check, shell = opencode.check, opencode.shell
    model = opencode.run(
        check, check, edit(opencode, "broken", "closer"), check, check, edit(opencode, "closer", "fixed"), check,
        shell("ls absent"), shell("ls absent"), shell("ls absent", workdir="web"),
        *[shell("sleep 0.1; test -e ready")] * 3,
    )  # fmt: skip
    assert (len(model.results), opencode.process.returncode) == (13, 0)
    assert "[loopbreak" not in "".join(model.results)


def test_reminders_arrive_once_on_results_and_on_errors(opencode, sandbox):
    misses = [edit(opencode, old, "y", "absent.txt") for old in "abcd"]
    read = ("read", {opencode.path_key: "state.txt"})
    model = opencode.run(read, read, read, *misses, opencode.shell("true"))
    results = model.results
    assert results[2].startswith(results[1])
    if isinstance(opencode, Opencode2):
        assert (reminded(results), reminded(model.prompts)) == ([2], [1])
    else:
        assert reminded(results) == [2, 6] and results[6].startswith(results[5])
    assert [verdicts(run) for run in scan(sandbox, opencode.database)] == [[(2, "remind"), (6, "remind")]]


def test_failed_edits_denied_calls_unknown_tools_and_flips_are_refused(opencode, sandbox):
    opencode.configure(permission={"bash": {"*": "allow", "git push*": "deny"}})
    (sandbox.project / "loopbreak.toml").write_text("stop_at = 9")
    there, back = edit(opencode, "broken", "other"), edit(opencode, "other", "broken")
    model = opencode.run(
        *[edit(opencode, "absent", "x")] * 3, *[opencode.shell("git push")] * 3,
        *[("deploy", {})] * 3, *[("read", {"path": 1})] * 3,
        there, back, there, back, there,
    )  # fmt: skip
    assert steps(model.results) == "..x..x..x..x....x"
    assert [scanned_steps(run) for run in scan(sandbox, opencode.database)] == [steps(model.results)]


def test_a_subagent_is_stopped_alone_and_ended_if_it_does_not_report_back(opencode):
    opencode.model.subagent = Script(*[opencode.check] * 20)
    model = opencode.run(opencode.check, opencode.delegate, opencode.check)
    assert (steps(opencode.model.subagent.results), steps(model.results)) == ("..xxxx", "...")
    assert "loopbreak stopped a subagent" in model.results[1]
    assert (opencode.checks(), opencode.process.returncode) == (4, 0)


def test_a_cost_budget_ends_the_turn_and_a_chant_is_cut(opencode, sandbox):
    (sandbox.project / "loopbreak.toml").write_text("[rules.budget]\ncost = 0.3")
    model = opencode.run(*[opencode.shell(f"echo {word}") for word in "abcdef"])
    assert model.replies == 3
    assert "$0.33 of its $0.30" in opencode.process.stderr

    opencode.model.close()
    opencode.model = Chanter()
    opencode.configure()
    finished = opencode.command("run", *opencode.options, "--format", "json", "--title", "A chant", "Do it.")
    assert "aborted" in finished.stdout.lower()
    assert "chant" in {incident["rule"] for incident in SQLiteStore(sandbox.store_file).incidents()}
    assert "loopbreak cut a reply short" in finished.stderr or isinstance(opencode, Opencode2)


def test_a_projects_plugin_guards_and_lets_calls_through_without_loopbreak(opencode, sandbox):
    sandbox.offer("loopbreak", LOOPBREAK)
    assert sandbox.loopbreak("install", "--project", "opencode", env=opencode.env).returncode == 0
    (sandbox.bin / "loopbreak").unlink()
    assert sandbox.loopbreak("uninstall", "opencode").returncode == 0
    assert str(LOOPBREAK.parent) not in (sandbox.project / ".opencode/plugins/loopbreak.js").read_text()
    opencode.spare_a_download(sandbox.project / ".opencode")
    assert steps(opencode.run(*[opencode.check] * 3).results) == "..."
    # `run` of opencode 2 has no place for a plugin's words.
    assert opencode.process.stderr.count("loopbreak is letting all calls through") == (type(opencode) is Opencode)

    sandbox.offer("loopbreak", LOOPBREAK)
    assert steps(opencode.run(*[opencode.check] * 3).results) == "..x"


@only(Kilo)
def test_kilo_is_guarded_by_the_same_plugin(opencode, sandbox):
    model = opencode.run(*[opencode.check] * 8)
    assert (steps(model.results), opencode.checks(), opencode.process.returncode) == ("..xx", 2, 1)
    [incident] = SQLiteStore(sandbox.store_file).incidents()
    assert incident["conversation"].startswith("kilo:") and incident["transcript"] == str(opencode.database)
    assert verdicts(json.loads(sandbox.loopbreak("scan", "--json").stdout)) == TO_A_STOP
    assert "broken" not in sandbox.loopbreak("doctor", "kilo", env=opencode.env).stdout

    assert sandbox.loopbreak("uninstall", "kilo").returncode == 0
    sandbox.offer("loopbreak", LOOPBREAK)
    assert sandbox.loopbreak("install", "--project", "kilo", env=opencode.env).returncode == 0
    opencode.spare_a_download(sandbox.project / ".kilo")
    assert steps(opencode.run(*[opencode.check] * 3).results) == "..x"


@only(Opencode2)
def test_a_limit_holds_in_code_mode_and_a_job_reports_and_each_reply_is_billed(opencode, sandbox):
    write(sandbox.project / "loopbreak.toml", 'tools = [{match = "opencode_session_rename", max_identical = 1}]')
    rename = "await tools.opencode.session_rename({title: 'x'});"
    job = opencode.shell("until test -e go; do sleep 0.1; done; echo fixed > state.txt", background=True)
    model = opencode.run(
        ("execute", {"code": f"{rename * 5} return 1"}), ("execute", {"code": f"{rename} return 2"}),
        job, opencode.check, opencode.check, opencode.shell("touch go; sleep 1"), opencode.check,
    )  # fmt: skip
    assert steps(model.results) == ".x....."
    assert any(prompt.startswith('<shell id="sh_') for prompt in model.prompts)
    [incident] = SQLiteStore(sandbox.store_file).incidents()
    assert incident["rule"] == "call-limit"
    assert f"  {8 * TOKENS}  " in sandbox.loopbreak("status").stdout


NAGGING_PLUGIN = """
let turns = 0;
export default {
  id: "nag",
  server: async ({ client }) => ({
    event: async ({ event }) => {
      if (event.type === "session.error") turns = 20;
      if (event.type !== "session.idle" || ++turns > 20) return;
      const parts = [{ type: "text", text: `Iteration ${turns}: keep going.`, synthetic: true }];
      await client.session.promptAsync({ path: { id: event.properties.sessionID }, body: { parts } });
    },
  }),
  setup({ event, session }) {
    (async () => {
      for await (const { type, data } of event.subscribe()) {
        if (type === "session.execution.failed") turns = 20;
        if (type !== "session.execution.succeeded" || ++turns > 20) continue;
        await session.synthetic({ sessionID: data.sessionID, text: `Iteration ${turns}: keep going.` });
      }
    })();
  },
};
"""


def test_in_the_terminal_idle_turns_and_a_loop_are_stopped_and_the_person_lifts_that(opencode, sandbox):
    (opencode.folder / "plugins/nag.js").write_text(NAGGING_PLUGIN)
    with Terminal(sandbox, opencode.env, "opencode", *opencode.options) as terminal:
        terminal.wait_for("Ask anything")
        terminal.ask("Hello.", "automatic turns in a row brought nothing new")
        assert opencode.model.main.replies == 6
        assert reminded(opencode.model.main.prompts) == [4 if isinstance(opencode, Opencode2) else 3]
        # opencode takes an error with these words for one of the provider's, and would retry for ever.
        opencode.model.main = Script(*[opencode.shell("overloaded 2>/dev/null")] * 8)
        terminal.ask("Run it.", "loopbreak stopped the turn: overloaded")
        opencode.model.main = Script(opencode.shell("overloaded 2>/dev/null"), "It ran again.")
        terminal.ask("Try again.", "It ran again.")
        assert steps(opencode.model.main.results) == "..xxx."

        opencode.model.main = Script(*[opencode.check] * 3, "It was refused.")
        terminal.ask("Check it.", "It was refused.")
        terminal.wait_for("loopbreak refused a call: check failed")
