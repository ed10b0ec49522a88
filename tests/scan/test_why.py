"""`--why`: each setting that it offers is tried on the run that it was offered for."""

import json

import pytest
from support import transcripts as write
from support.transcripts import FAILING, LOOP, PROMPT, Step, edit, read, shell

NAMES = ("ash", "birch", "cedar")
SECRET = "hunter2hunter2"


def each(steps):
    return [step for name in NAMES for step in steps(name)]


STORIES = {
    "line": (
        each(lambda name: [shell("npm test", f"Cannot find module 'x'\nWorker {name} gave up", failed=True)]),
        '"Worker ash gave up", then "Worker birch gave up"',
        "noise",
    ),
    "field": (
        each(lambda name: [Step("get_order", {"id": 7}, json.dumps({"state": "lost", "meta": {"node": name}}))]),
        '"node": "ash", then "node": "birch"',
        "ignore_fields",
    ),
    "argument": (
        each(lambda name: [Step("get_order", {"id": 7, "mood": name}, "The order is lost.")]),
        '"mood": "ash", then "mood": "birch"',
        "ignore_args",
    ),
    "unknown-program": (
        each(lambda name: [FAILING, shell(f"inspect --part {name}", f"{name} looks fine")]),
        "counted as a change in between",
        'role = "read"',
    ),
    "edit": (each(lambda name: [FAILING, edit("a.js", "x", name)]), "counted as a change in between", "max_calls"),
    "news": (each(lambda name: [read("plan.md", "Ship it."), read(name, name)]), "brought news", "max_identical"),
    "waiting": (each(lambda name: [shell("curl localhost/job", "status: pending")]), "as waiting", "max_identical"),
    "transient": (each(lambda name: [shell("git pull", "Connection timed out", failed=True)]), "transient", "retries"),
    "role": (each(lambda name: [Step("AskUserQuestion", {"text": "Sure?"}, "Yes.")]), "never judged", 'role = "write"'),
}


@pytest.mark.parametrize("name", STORIES)
def test_the_cause_is_named_and_the_setting_catches_the_loop(scan, name):
    story, cause, key = STORIES[name]
    run = scan.run(write.trace([PROMPT, *story]), "--why")
    [miss] = run["why"]
    assert (run["verdicts"], miss["call"], miss["tries"]) == ([], 0, 3)
    assert cause in miss["cause"]
    assert key in miss["setting"]
    assert miss["setting"].splitlines()[-1] in scan("run.jsonl", "--why")
    assert scan.runs("run.jsonl", "--config", scan.write(miss["setting"], "offered.toml"))[0]["verdicts"]


def test_a_line_that_is_only_noise_is_not_blamed(scan):
    story = [shell("make", f"Done in {at}.5s\nWorker {name} gave up", failed=True) for at, name in enumerate(NAMES)]
    [miss] = scan.run(write.trace(story), "--why")["why"]
    assert miss["setting"] == 'noise = ["Worker .*"]'


def test_calls_that_met_a_verdict_or_only_share_an_acknowledgement_are_not_listed(scan):
    story = [*LOOP, *each(lambda name: [shell(f"mkdir {name}", "")]), *each(lambda name: [edit("a.js", "x", name)])]
    assert scan.run(write.trace(story), "--why")["why"] == []
    assert "No call was made three times" in scan("run.jsonl", "--why")


def test_secrets_are_masked_in_the_cause_and_in_the_setting(scan):
    story = [
        *each(lambda name: [shell(f"PGPASSWORD={SECRET} psql", f"password={SECRET} refused by {name}", failed=True)]),
        *each(lambda name: [shell(f"deploy --token {SECRET}", "Deployed."), edit("a.js", "x", name)]),
        *each(lambda name: [Step("log_in", {"user": "me", "password": SECRET + name}, "Welcome.")]),
        *each(lambda name: [Step("get_grant", {}, json.dumps({"scope": "all", "token": SECRET + name}))]),
    ]
    assert len(scan.run(write.trace(story), "--why")["why"]) == 4
    assert SECRET not in scan.out + scan("run.jsonl", "--why")
