"""Takes values out of JSON. Anything may stand where a format promises one type, and then counts as absent."""

from __future__ import annotations

import json
from collections.abc import Mapping
from enum import Enum

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Fields = dict[str, "Any"]

_LARGEST = 1e20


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
    found = 0
    for key in keys:
        if value := fields.get(key):
            found += value if type(value) is int and 0 < value < _LARGEST else max(int(number(value) or 0), 0)
    return found


def parsed(value: object) -> Fields:
    """An object, or the object that a JSON text spells."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            return mapping(json.loads(value))
        except (ValueError, RecursionError):
            return {}
    return mapping(value)


def field(item: object, name: str) -> Any:
    """The SDKs' messages come as dictionaries and as objects, mixed."""
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def attributes(item: object) -> Fields:
    """The fields of a dictionary or of an object. Their values are left as they are."""
    return item if isinstance(item, dict) else getattr(item, "__dict__", {})


def as_data(value: Any) -> Any:
    """Dictionaries and lists all the way down, from an SDK's objects."""
    if isinstance(value, list):
        return [as_data(each) for each in value]
    if isinstance(value, Mapping):
        return {key: as_data(each) for key, each in value.items()}
    if isinstance(value, Enum) or not hasattr(value, "__dict__"):
        return value
    fields = {**vars(value), **(getattr(value, "model_extra", None) or {})}
    return {key: as_data(each) for key, each in fields.items() if each is not None and not key.startswith("_")}
