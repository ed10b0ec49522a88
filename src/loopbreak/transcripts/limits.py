"""How large a record may be. It is parsed whole, and an empty `{}` takes twenty times its length in memory."""

import re

from loopbreak.transcripts.problems import Unreadable

MAX_RECORD = 80 * 2**20
MAX_VALUES = 4_000_000
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')  # "a \" b", or one that is cut short


def check_values(text: str, line: int | None) -> None:
    """Raises Unreadable for JSON with too many values, without building them."""
    if len(text) <= MAX_VALUES or _values(text) <= MAX_VALUES:
        return
    if _values(_STRING.sub("", text, count=2 * MAX_VALUES)) > MAX_VALUES:
        raise Unreadable(f"a record holds more than {MAX_VALUES:,} values", line)


def _values(text: str) -> int:
    """Each value but the first follows one of these signs."""
    return sum(map(text.count, "[{,"))
