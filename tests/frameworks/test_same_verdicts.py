"""The live guard, `check` and `scan` read one run in the same way, in each framework whose messages they take."""

import json

import pytest
from langchain_core.messages import messages_to_dict
from pydantic_ai import ModelRetry
from pydantic_ai.messages import ModelMessagesTypeAdapter
from support.framework_drivers import DRIVERS
from support.framework_suite import DELETE, DEPLOY, READ, actions, as_message
from support.framework_world import World
from support.scanner import scan  # noqa: F401

from loopbreak import Config, check
from loopbreak.wire.fields import as_data

NAMES = ["Agents", "Runner", "Messages-stable", "Chat", "Responses", "LangChain-anthropic", "Graph", "Pydantic-openai"]
FIX = ("repair", {"what": "config"})
STOPPED = ["refuse"] * 2 + ["stop"]
# Frameworks word their errors differently, and the wording decides how many retries there are.
RETRIES = {"deterministic": 1, "unknown": 1}

# Each has its turns, the person's answer when asked, and the verdicts.
STORIES = {
    "failures": ([[DEPLOY] * 5], False, STOPPED),
    "retries": ([[DEPLOY] * 5], False, STOPPED),
    "rejections": ([[DELETE] * 5], False, STOPPED),
    "a fix": ([[DEPLOY, DEPLOY, FIX, DEPLOY, READ]], False, []),
    "a pause for an approval": ([[DEPLOY, DEPLOY, DELETE, DEPLOY, DEPLOY, DEPLOY]], True, ["refuse"]),
    "a prompt in between": ([[DEPLOY] * 2, [DEPLOY] * 3], False, ["refuse"]),
    "a prompt after a stop": ([[DEPLOY] * 5, [DEPLOY] * 2, []], False, STOPPED),
}


def messages_of(name, driver, outcome):
    if name.startswith(("LangChain", "Graph")):
        return driver.graph.get_state(outcome.history).values["messages"]
    return outcome.history[1] if isinstance(outcome.history, tuple) else outcome.history


def as_saved(name, messages):
    if name.startswith("Pydantic"):
        return ModelMessagesTypeAdapter.dump_json(messages).decode()
    return json.dumps(messages_to_dict(messages) if name.startswith(("LangChain", "Graph")) else as_data(messages))


def play(name, model, turns, options, answer=False, failure=None):
    world = World()
    # OpenAI's APIs have no flag for a failure, so only its words show it.
    world.errors, world.denial = iter(lambda: "Error: config.yaml not found", None), "Error: the user said no"
    world.approvals = iter(lambda: answer, None)
    driver, outcome = DRIVERS[name](model, world, options), None
    world.failure = failure or world.failure
    for number, replies in enumerate(turns):
        outcome = driver.run(model.script(f"task {number}", replies), outcome)
    return messages_of(name, driver, outcome)


@pytest.mark.parametrize(
    ("name", "story"),
    [(name, story) for name in NAMES for story in STORIES if story != "retries" or name.startswith("Pydantic")],
)
def test_they_give_the_same_verdicts(name, story, model, verdicts, scan):  # noqa: F811
    turns, answer, expected = STORIES[story]
    config, failure = Config(retries=RETRIES), ModelRetry if story == "retries" else None
    settings = scan.write("[retries]\ndeterministic = 1\nunknown = 1\n", "settings.toml")
    guarded = play(name, model, turns, {"config": config, "on_verdict": verdicts.append}, answer, failure)
    unguarded = play(name, model, turns, None, answer, failure)

    assert actions(verdicts) == expected
    live = [(verdict.action, verdict.rule) for verdict in verdicts]
    for messages in (guarded, unguarded):
        assert [(verdict.action, verdict.rule) for verdict in check(messages, config)] == live
        (run,) = scan.runs(scan.write(as_saved(name, messages)), "--config", settings)
        assert [(verdict["action"], verdict["rule"]) for verdict in run["verdicts"]] == live


@pytest.mark.parametrize("name", NAMES)
def test_the_guards_own_reminder_is_no_prompt(name, model):
    config = Config(mode="remind")
    for options in ({"remind_in": "result"}, as_message(name)):
        assert actions(check(play(name, model, [[READ] * 5], {"config": config, **options}), config)) == ["remind"] * 2


@pytest.mark.parametrize("name", NAMES)
def test_a_check_with_more_patience_still_tells_what_the_guard_did(name, model):
    messages = play(name, model, [[DEPLOY] * 5], {"config": Config(retries=RETRIES)})
    assert actions(check(messages, Config(retries={"deterministic": 9, "unknown": 9}))) == ["refuse", "stop"]
