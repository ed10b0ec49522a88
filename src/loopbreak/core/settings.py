"""The settings and their validation."""

from __future__ import annotations

import re

from loopbreak.core.defaults import DEFAULTS
from loopbreak.core.messages import FIELDS, PLACEHOLDER, printable
from loopbreak.core.overrides import LIMIT_RULES, Override
from loopbreak.core.reading import roles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence
    from typing import Any

MODES = ("enforce", "remind", "observe", "off")
_ROLES = (roles.POLL, roles.INPUT, roles.READ, roles.WRITE, roles.SEND, roles.TRANSPARENT, roles.ALLOWED)
_LONGEST_TEXT = 2000
LISTS_THAT_ADD_UP = ("transparent", "tools", "noise")


class ConfigError(ValueError):
    """A setting is wrong. The text names its key and, where it came from one, its file."""

    def __init__(self, complaint: str) -> None:
        super().__init__(printable(complaint))  # It quotes a file that anyone may have written.


class Settings:
    """Valid settings, with the defaults filled in. They are not changed once they are made."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        validate(given)
        self.given = merged({}, given)
        values = merged(DEFAULTS, given)
        self.mode: str = values["mode"]
        self.reminders: list[int] = sorted(set(values["reminders"]))
        self.retries: dict[str, int] = values["retries"]
        self.stop_at: int = values["stop_at"]
        self.stop_ignored_at: int | None = values["stop_ignored_at"]
        self.waiting: dict[str, Any] = values["waiting"]
        self.rules: dict[str, dict[str, Any]] = values["rules"]
        self.texts: dict[str, str] = values["texts"]
        self.preview: int = values["preview"]
        self.details: bool = values["details"]
        self.notify: str | list[str] | None = values["notify"]
        self.notify_on: str = values["notify_on"]
        self.noise = [re.compile(source) for source in values["noise"]]
        self.overrides = [Override(match, roles.TRANSPARENT) for match in values["transparent"]]
        self.overrides += [Override(**tool) for tool in values["tools"]]
        self._latest_over: tuple[Mapping[str, Any], Settings] | None = None

    @property
    def enforces_anything(self) -> bool:
        modes = [self.mode, *(rule["mode"] for rule in self.rules.values()), *(each.mode for each in self.overrides)]
        return "enforce" in modes

    def mode_of(self, rule: str, overrides: Sequence[Override] = ()) -> str:
        """A tool's own mode comes first, then the rule's, then the general one. Only "off" holds for everything."""
        if self.mode == "off" or not self.rules[rule]["enabled"]:
            return "off"
        for override in reversed(overrides):
            if override.mode and not (override.keeps_limits and rule in LIMIT_RULES):
                return override.mode
        return self.rules[rule]["mode"] or self.mode

    def over(self, defaults: Mapping[str, Any]) -> Settings:
        """The same settings, with a host's own defaults under them."""
        if not defaults:
            return self
        latest = self._latest_over
        if latest is None or latest[0] is not defaults:
            latest = self._latest_over = defaults, Settings(merged(defaults, self.given))
        return latest[1]


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, lists of patterns add up, and anything else is replaced."""
    values = dict(under)
    for key, value in over.items():
        if isinstance(value, dict):
            value = merged(values.get(key, {}), value)
        elif key in LISTS_THAT_ADD_UP:
            value = [*values.get(key, ()), *value]
        values[key] = value
    return values


def validate(given: Mapping[str, Any]) -> None:
    for key, value in _table("", given, DEFAULTS).items():
        if key == "mode":
            _choice(key, value, MODES)
        elif key == "notify_on":
            _choice(key, value, ("refuse", "stop"))
        elif key == "reminders":
            _require(bool(_list(key, value)), key, "must list at least one count")
            for count in value:
                _number(key, count, 2)
        elif key == "transparent":
            for match in _list(key, value):
                _match(key, match)
        elif key == "tools":
            for index, tool in enumerate(_list(key, value)):
                _tool(f"tools[{index}]", tool)
        elif key == "noise":
            for source in _list(key, value):
                _regex(key, source)
        elif key == "notify":
            words = value if isinstance(value, list) else [value]
            _require(bool(words) and all(isinstance(word, str) and word for word in words), key, "must be a command")
        else:
            _like_default(key, value, DEFAULTS[key])


def _like_default(key: str, value: Any, default: object) -> None:
    if isinstance(default, dict):
        for name, item in _table(key, value, default).items():
            _like_default(f"{key}.{name}", item, default[name])
    elif isinstance(default, bool):
        _require(isinstance(value, bool), key, f"must be true or false, not {value!r}")
    elif isinstance(default, str):
        _require(len(_text(key, value)) <= _LONGEST_TEXT, key, f"must be {_LONGEST_TEXT} characters at most")
        for field in PLACEHOLDER.findall(value):
            _require(field in FIELDS, key, f"has the unknown field {{{field}}}; the fields are {', '.join(FIELDS)}")
    elif key.endswith(".mode"):
        _choice(key, value, MODES)
    elif key.endswith(".cost"):
        is_amount = type(value) in (int, float) and 0 < value < float("inf")
        _require(is_amount, key, f"must be a number above 0, not {value!r}")
    else:
        _number(key, value, 0 if key == "preview" else 1 if key.startswith(("retries.", "stop_ignored_at")) else 2)


def _tool(key: str, tool: Any) -> None:
    _table(key, tool, Override.field_names)
    _match(f"{key}.match", tool.get("match"))
    _require(
        bool(tool.keys() - {"match", "why", "per", "keeps_limits"}),
        key,
        "needs a role or refuse_at, or another key that has an effect",
    )
    for name, value in tool.items():
        place = f"{key}.{name}"
        if name == "role":
            _choice(place, value, _ROLES)
        elif name == "mode":
            _choice(place, value, MODES)
        elif name == "per":
            _choice(place, value, ("turn", "conversation"))
            _require("max_identical" in tool or "max_calls" in tool, place, "needs max_identical or max_calls")
        elif name in ("refuse_at", "max_identical", "max_calls"):
            _number(place, value, 2 if name == "refuse_at" else 1)
        elif name in ("ignore_args", "ignore_fields"):
            for ignored in _list(place, value):
                _text(place, ignored)
        elif name in ("failed", "compare"):
            _require(callable(value), place, "must be a function, so only a program can set it")
        elif name in ("exact", "keeps_limits"):
            _like_default(place, value, False)
        else:
            _text(place, value)


def _match(key: str, match: Any) -> None:
    tool, bracket, subject = _text(key, match).partition("(")
    well_formed = len(tool.split()) == 1 and tool == tool.strip() and (not bracket or subject.endswith(")"))
    _require(well_formed, key, f"must look like Tool or Tool(command), not {match!r}")


def _regex(key: str, source: Any) -> None:
    try:
        re.compile(_text(key, source))
    except (re.error, OverflowError, RecursionError) as error:
        raise ConfigError(f"{key} has the bad pattern {source!r}: {error}") from None


def _table(key: str, value: Any, known: Collection[str]) -> Mapping[str, Any]:
    _require(isinstance(value, dict), key, f"must be a table, not {value!r}")
    for name in value:
        _require(name in known, f"{key}.{name}".lstrip("."), f"is an unknown key; the keys are {', '.join(known)}")
    return dict(value)


def _list(key: str, value: Any) -> list[Any]:
    _require(isinstance(value, (list, tuple)), key, f"must be a list, not {value!r}")
    return list(value)


def _text(key: str, value: Any) -> str:
    _require(isinstance(value, str) and bool(value.strip()), key, f"must be a text, not {value!r}")
    return str(value)


def _number(key: str, value: Any, least: int) -> None:
    _require(type(value) is int and value >= least, key, f"must be an integer of {least} or more, not {value!r}")


def _choice(key: str, value: Any, choices: tuple[str, ...]) -> None:
    _require(value in choices, key, f"must be one of {', '.join(choices)}, not {value!r}")


def _require(holds: bool, key: str, complaint: str) -> None:
    if not holds:
        raise ConfigError(f"{key} {complaint}")
