"""Checks at setup that an SDK still has the private members that an adapter needs."""

from __future__ import annotations

import warnings
from importlib.metadata import version

from loopbreak._telemetry import logger


def warn_of_missing(package: str, member: str, consequence: str) -> None:
    """It is no error, as an upgrade of the SDK must not take the user's agent down."""
    text = f"loopbreak needs {member}, which {package} {version(package)} lacks, so {consequence}"
    logger.warning("%s", text)
    warnings.warn(text, RuntimeWarning, stacklevel=4)
