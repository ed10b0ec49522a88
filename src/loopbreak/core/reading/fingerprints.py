"""Digests that are equal exactly when the values are."""

from __future__ import annotations

import marshal
from functools import lru_cache
from hashlib import sha256

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_SIZE = 64 * 1024 * 1024
MAX_DEPTH = 200
MAX_VALUES = 2_000_000
DIGEST_LENGTH = 24
TOO_LARGE = f"larger than {MAX_SIZE // 2**20} MiB"

_LONGEST_ID = 64
_SCALARS = frozenset({int, float, bool, type(None)})
# A longer text is hashed piece by piece: copying it whole would take longer than hashing it.
_PIECE = 64 * 1024
# Immutable classes whose repr spells out the whole value, named so that we need not import them.
_SPELLED_OUT = frozenset({"datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid"})
# Later marshal versions also record which objects are shared, which is no part of their value.
_MARSHAL_VERSION = 2


class Incomparable(Exception):
    """The value is past our limits or hides its state, so the call goes unjudged."""


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:DIGEST_LENGTH]


def digest_text(text: str) -> str:
    return digest(text.encode("utf-8", "surrogatepass"))


digest_path = lru_cache(maxsize=256)(digest_text)  # An agent keeps to a few files and folders.


def short_id(name: str | int) -> str | int:
    """A call's or a message's id, short enough to store."""
    return name if isinstance(name, int) else str(name) if len(str(name)) <= _LONGEST_ID else digest_text(str(name))


def fingerprint(tool: str, cwd: str | None, args: Any) -> str:
    flat = type(args) is dict and _is_flat(args)
    data = marshal.dumps((tool, cwd, flat, sorted(args.items()) if flat else canonical(args)), _MARSHAL_VERSION)
    if len(data) > MAX_SIZE:
        raise Incomparable(TOO_LARGE)
    return digest(data)


def with_whole_numbers(value: object) -> object:
    """The value with 10 in place of each 10.0. It must be one that `fingerprint` has taken."""
    if isinstance(value, dict):
        return {key: with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _is_flat(args: dict[Any, Any]) -> bool:
    """Nearly all arguments are one level of short, plain values, which need only be put in order."""
    for key, value in args.items():
        if type(key) is not str or (len(value) > _PIECE if type(value) is str else type(value) not in _SCALARS):
            return False
    return True


def canonical(value: object) -> Any:
    """The value as nested built-ins in one fixed order. Tuples are tagged with the kind of value they stand for."""
    return _canonical(value, MAX_DEPTH, [MAX_SIZE, MAX_VALUES])


def _canonical(value: Any, depth: int, left: list[int]) -> Any:
    kind = type(value)
    if kind is str or kind is bytes:
        left[0] -= len(value)
        if left[0] < 0:
            raise Incomparable(TOO_LARGE)
        return ("text", _digest_in_pieces(value)) if kind is str and len(value) > _PIECE else value
    if kind in _SCALARS:
        return value
    if not depth:
        raise Incomparable(f"cyclic, or nested more than {MAX_DEPTH} deep")
    depth -= 1
    if not isinstance(value, (dict, list, tuple, set, frozenset)):
        return (kind.__module__, kind.__qualname__, _canonical(state_of(value), depth, left))
    left[1] -= len(value)
    if left[1] < 0:
        raise Incomparable(f"made of more than {MAX_VALUES:,} values")
    if isinstance(value, dict):
        pairs = []
        for key, item in value.items():
            name = key if type(key) is str else _canonical(key, depth, left)
            pairs.append((marshal.dumps(name, _MARSHAL_VERSION), _canonical(item, depth, left)))
        pairs.sort(key=_first)
        return ("dict", pairs)
    items = [_canonical(item, depth, left) for item in value]
    if isinstance(value, list):
        return items
    return (kind.__qualname__, items if isinstance(value, tuple) else sorted(items, key=repr))


def _digest_in_pieces(text: str) -> bytes:
    hasher = sha256()
    for start in range(0, len(text), _PIECE):
        hasher.update(text[start : start + _PIECE].encode("utf-8", "surrogatepass"))
    return hasher.digest()


def _first(pair: tuple[bytes, object]) -> bytes:
    return pair[0]


def state_of(value: Any) -> object:
    """All that an object holds, if it is of a kind that is nothing but data."""
    kind = type(value)
    if kind.__module__.partition(".")[0] in _SPELLED_OUT or kind in (bytearray, complex, range):
        return repr(value)
    if hasattr(kind, "__members__"):
        return (value.name, value.value)
    if hasattr(kind, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in kind.__dataclass_fields__}
    if hasattr(kind, "__pydantic_fields__"):
        return (vars(value), value.__pydantic_extra__, value.__pydantic_private__)
    if kind.__name__ == "mappingproxy":
        return dict(value)
    raise Incomparable(f"an object of class {kind.__qualname__}")
