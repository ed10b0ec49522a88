from functools import partial

import pytest
from support import commands


@pytest.fixture
def loopbreak(sandbox, monkeypatch):
    (sandbox.project / ".git").mkdir()
    monkeypatch.chdir(sandbox.project)
    return partial(commands.run, sandbox)
