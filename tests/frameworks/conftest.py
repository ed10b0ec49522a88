import logging

import pytest
from support.framework_suite import DRIVERS
from support.framework_world import World
from support.model_apis import Model


@pytest.fixture
def model():
    with Model() as server:
        yield server
    assert server.rejections == []


@pytest.fixture
def world():
    return World()


@pytest.fixture
def verdicts():
    return []


@pytest.fixture
def build(name, model, world, verdicts):
    return lambda **options: DRIVERS[name](model, world, {"on_verdict": verdicts.append, **options})


@pytest.fixture(autouse=True)
def faults(monkeypatch):
    """The adapters swallow their own faults, so a test that does not expect one must fail on it."""
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    messages = []
    handler = logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage()) if "fault" in record.getMessage() else None
    logging.getLogger("loopbreak").addHandler(handler)
    yield messages
    logging.getLogger("loopbreak").removeHandler(handler)
    assert messages == []
