"""Times as recordings spell them, and a dictionary that no recording is too long for."""

from collections import OrderedDict
from datetime import UTC, datetime
from typing import Generic, TypeVar

from loopbreak.wire.fields import number

Key = TypeVar("Key")
Value = TypeVar("Value")

# Seconds since 1970 stay below this for three thousand years; more is in thousandths or finer.
_LATEST_SECOND = 1e11


class Recent(OrderedDict[Key, Value], Generic[Key, Value]):
    """A dictionary that forgets its oldest entries, so that no file is too long for it."""

    def __init__(self, limit: int = 20_000) -> None:
        super().__init__()
        self._limit = limit

    def __setitem__(self, key: Key, value: Value) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self._limit:
            self.popitem(last=False)

    def is_new(self, key: Key, value: Value) -> bool:
        """Stores it too."""
        known = key in self
        self[key] = value
        return not known


def moment(value: object) -> float | None:
    """Seconds since 1970, from an ISO date or from a count in any unit down to nanoseconds."""
    if isinstance(value, str) and not value.isdigit():
        try:
            date = datetime.fromisoformat(value)
        except ValueError:
            return None
        return (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
    count = number(value)
    while count is not None and count > _LATEST_SECOND:
        count /= 1000
    return count
