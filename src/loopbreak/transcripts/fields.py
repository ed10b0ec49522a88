"""Takes values out of records. Anything may stand where a format promises one type, and then counts as absent."""

import json
from collections import OrderedDict
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from loopbreak.core.reading.fingerprints import digest_text

Key = TypeVar("Key")
Value = TypeVar("Value")
Fields = dict[str, Any]

_LARGEST = 1e20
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


def mapping(value: object) -> Fields:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Fields]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text(value: object) -> str:
    """A name or an id, which some writers give as a number."""
    return value if isinstance(value, str) else str(value) if type(value) in (int, float) else ""


def flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def number(value: object) -> float | None:
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return None
    return float(value) if isinstance(value, (int, float)) and abs(value) < _LARGEST else None


def total(fields: Fields, *keys: str) -> int:
    return sum(max(int(number(fields.get(key)) or 0), 0) for key in keys)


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


def parsed(value: object) -> Fields:
    """An object, or the object that a JSON text spells."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            return mapping(json.loads(value))
        except (ValueError, RecursionError):
            return {}
    return mapping(value)


def content_text(content: object) -> str:
    """A message's or a result's content. An image or any other block stands as its digest."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return "\n".join(map(_block_text, content))
    return json.dumps(content, sort_keys=True, ensure_ascii=False)


def _block_text(block: object) -> str:
    words = block if isinstance(block, str) else mapping(block).get("text")
    if isinstance(words, str):
        return words
    # In letters only: a long hexadecimal number could be masked as an id.
    return f"[block {digest_text(json.dumps(block, sort_keys=True)).translate(_AS_LETTERS)}]"


_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
