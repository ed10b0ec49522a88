"""What is particular to the decorator."""

import asyncio
import contextlib
import dataclasses
import inspect

import agents
import pytest

from loopbreak import LoopStopped
from loopbreak.frameworks.functions import CallRefused, Turn, guarded


def fail(service: str, *, replicas: int = 1) -> str:
    """Deploy."""
    raise FileNotFoundError("config.yaml not found")


async def fail_async(service: str, *, replicas: int = 1) -> str:
    """Deploy."""
    await asyncio.sleep(0)
    return fail(service)


def ending(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("function", [fail, fail_async])
def test_a_framework_sees_the_same_function(function):
    assert inspect.signature(guarded(function)) == inspect.signature(function)
    assert inspect.iscoroutinefunction(guarded(function)) == inspect.iscoroutinefunction(function)
    plain, decorated = agents.function_tool(function), agents.function_tool(guarded(function))
    assert (decorated.name, decorated.params_json_schema) == (plain.name, plain.params_json_schema)


def test_it_refuses_and_stops_with_no_check_however_the_arguments_are_passed():
    deploy = guarded(fail)
    with Turn() as turn:
        endings = [ending(deploy, "web"), *(ending(deploy, service="web") for _ in range(4))]
        assert ending(guarded(len), "another call") is LoopStopped
    assert endings == [FileNotFoundError] * 2 + [CallRefused] * 2 + [LoopStopped]
    assert turn.stopped.rule == "repeated-failure"


def test_the_very_same_values_and_exceptions_come_out():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        pass

    value, error = object(), Frozen()

    def throw():
        raise error

    with Turn():
        assert guarded(lambda: value)() is value
        with pytest.raises(Frozen) as caught:
            guarded(throw)()
    assert caught.value is error


def test_an_async_functions_value_passes_through_and_counts():
    @guarded
    async def read_file(name):
        return page

    async def converse():
        with Turn():
            return [(await asyncio.gather(read_file("a"), return_exceptions=True))[0] for _ in range(6)]

    page = {"text": "the same"}
    *values, last = asyncio.run(converse())
    assert all(value is page for value in values)
    assert isinstance(last, CallRefused)


def test_concurrent_tasks_have_their_own_turns():
    deploy = guarded(fail_async)

    async def converse():
        with Turn():
            return [type(*await asyncio.gather(deploy("web"), return_exceptions=True)) for _ in range(3)]

    async def main():
        return await asyncio.gather(converse(), converse())

    assert asyncio.run(main()) == [[FileNotFoundError, FileNotFoundError, CallRefused]] * 2


def test_calls_that_overlap_are_one_message(verdicts):
    deploy = guarded(fail_async)

    async def main():
        with Turn(on_verdict=verdicts.append):
            await asyncio.gather(*(deploy("web") for _ in range(30)), return_exceptions=True)

    asyncio.run(main())
    assert [(verdict.action, verdict.rule) for verdict in verdicts] == [("refuse", "duplicate-batch")] * 6


def test_a_cancelled_call_counts_neither_way(verdicts):
    @guarded
    async def deploy():
        raise asyncio.CancelledError

    async def main():
        with Turn(on_verdict=verdicts.append):
            for _ in range(6):
                with contextlib.suppress(asyncio.CancelledError):
                    await deploy()

    asyncio.run(main())
    assert verdicts == []


def test_invalid_arguments_count():
    deploy = guarded(fail)
    with Turn():
        assert [ending(deploy, colour="red") for _ in range(3)] == [TypeError, TypeError, CallRefused]


def test_methods_and_ignored_parameters():
    class Cluster:
        @guarded(ignore=["context"])
        def deploy(self, context, service):
            fail(service)

    east, west = Cluster(), Cluster()
    with Turn():
        endings = [ending(cluster.deploy, object(), "web") for cluster in (east, east, east, west)]
    assert endings == [FileNotFoundError, FileNotFoundError, CallRefused, FileNotFoundError]


def test_what_a_tool_calls_itself_is_not_judged():
    deploy = guarded(fail)
    with Turn():
        assert guarded(lambda: [ending(deploy, "web") for _ in range(9)])() == [FileNotFoundError] * 9


def test_outside_a_turn_calls_go_through_with_one_warning(caplog):
    deploy = guarded(fail)
    assert [ending(deploy, "web") for _ in range(9)] == [FileNotFoundError] * 9
    assert caplog.messages == ["fail was called outside `with Turn()`, so it is not watched"]


def test_mistakes_show_at_setup():
    with pytest.raises(TypeError, match="returns its result"):
        guarded(lambda: (yield))
    with pytest.raises(ValueError, match="ignore names ctx"):
        guarded(fail, ignore=["ctx"])
    with Turn() as turn, pytest.raises(RuntimeError, match="in use"), turn:
        pass
