"""What only CrewAI has. It runs in CrewAI's own environment."""

import asyncio

import pytest
from crewai.agents.agent_executor import AgentExecutor
from pydantic import BaseModel
from support.drivers_crewai import DRIVERS
from support.framework_suite import DEPLOY

from loopbreak.frameworks.crewai import guard


@pytest.fixture
def driver(model, world):
    return DRIVERS["CrewAI"](model, world, {})


def test_a_renamed_member_is_named_at_setup(monkeypatch):
    monkeypatch.setattr("loopbreak.frameworks.crewai._MEMBERS", {AgentExecutor: "tools_names toolbox"})
    with pytest.warns(RuntimeWarning, match=r"AgentExecutor\.toolbox, which crewai") as caught, guard():
        assert len(caught) == 1


def test_nothing_is_guarded_after_the_block(driver, model, world):
    with guard():
        pass
    DRIVERS["CrewAI"](model, world, None).run(model.script("deploy", [DEPLOY] * 3))
    assert world.ran == ["deploy"] * 3


@pytest.mark.parametrize(
    "start",
    [
        lambda crew: asyncio.run(crew.akickoff()),
        lambda crew: asyncio.run(crew.kickoff_async()),
        lambda crew: crew.agents[0].kickoff("deploy"),
    ],
    ids=["akickoff", "kickoff_async", "an agent alone"],
)
def test_the_other_ways_to_start_are_guarded(driver, model, world, start):
    driver.start = start
    outcome = driver.run(model.script("deploy", [DEPLOY] * 20))
    assert (outcome.stop.rule, world.ran, len(model.requests)) == ("repeated-failure", ["deploy"] * 2, 5)


def test_a_stop_may_be_one_last_answer_with_no_tools(model, world):
    driver = DRIVERS["CrewAI"](model, world, {"last_answer": True})
    driver.run(model.script("deploy", [*[DEPLOY] * 5, "Sorry."]))
    assert (driver.answer, len(world.ran)) == ("Sorry.", 2)
    assert [bool(body.get("tools")) for body in model.bodies] == [True] * 5 + [False]


def test_a_stop_text_cannot_stand_for_a_structured_output(model, world):
    class Answer(BaseModel):
        text: str

    def start(crew):
        crew.tasks[0].output_pydantic = Answer
        return crew.kickoff()

    driver = DRIVERS["CrewAI"](model, world, {"stop_text": "Sorry."})
    driver.start = start
    assert (driver.run(model.script("deploy", [DEPLOY] * 20)).stop.action, len(model.requests)) == ("stop", 5)
