"""`loopbreak.check` on the history that each real framework ends a run with, with and without the guard."""

import pytest
from support.framework_drivers import DRIVERS
from support.framework_world import World
from support.model_apis import Model

from loopbreak import Config, check

DEPLOY, READ = ("deploy", {"replicas": 1}), ("read_file", {"name": "a"})
# Frameworks word their errors differently, and the wording decides how many retries there are.
ONE_RETRY = Config(retries={"deterministic": 1, "unknown": 1})


@pytest.mark.parametrize("name", ["Agents", "Runner", "LangChain-anthropic", "Pydantic-openai"])
def test_it_finds_what_the_guard_finds(name, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")

    def checked(steps, options, config=ONE_RETRY):
        with Model() as model:
            driver = DRIVERS[name](model, World(), options)
            history = driver.run(model.script("Go.", steps)).history
        messages = driver.graph.get_state(history) if name.startswith("LangChain") else history
        return [verdict.action for verdict in check(messages, config)]

    stopped = ["refuse", "refuse", "refuse", "stop"]
    assert checked([DEPLOY] * 6, None) == checked([DEPLOY] * 6, {"config": ONE_RETRY}) == stopped
    assert checked([DEPLOY, DEPLOY, ("repair", {"what": "config"}), DEPLOY, READ], None) == []
    # The guard's own reminder is no prompt, so it clears nothing.
    assert checked([READ] * 5, {"config": Config(mode="remind")}, Config(mode="remind")) == ["remind"] * 2
    patient = Config(retries={"deterministic": 9, "unknown": 9})
    assert checked([DEPLOY] * 6, {"config": ONE_RETRY}, patient) == ["refuse", "stop"]
