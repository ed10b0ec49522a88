"""The tests of Codex's and Gemini CLI's hook processes once more, on the oldest Python that hooks support."""

import pytest
from hosts.codex.test_payloads import *  # noqa: F403
from hosts.gemini.test_payloads import *  # noqa: F403
from support.sandbox import installed

pytestmark = pytest.mark.real_programs


@pytest.fixture
def python():
    return installed("python39/bin/python3")
