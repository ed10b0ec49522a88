"""Stops AI agents from going round in circles, and leaves healthy work alone."""

from loopbreak._check import check
from loopbreak._config import Config
from loopbreak._guard import Guard
from loopbreak.core.events import Call, Result
from loopbreak.core.verdicts import LoopStopped, Verdict

__version__ = "0.2.0"
__all__ = ["Call", "Config", "Guard", "LoopStopped", "Result", "Verdict", "check"]
