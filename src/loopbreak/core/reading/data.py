"""Results that are data: dictionaries, models, and JSON in a string."""

from __future__ import annotations

import json
from functools import lru_cache

from loopbreak.core.lazy import any_of, pattern
from loopbreak.core.reading.fingerprints import state_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Mapping
    from re import Pattern
    from typing import Any

# Longer JSON is compared as text.
_LONGEST = 1024 * 1024
_DEEPEST = 40
_CLOSING = {"{": "}", "[": "]"}
_ATOMS = (int, float, bool, type(None))
_TIME_TYPES = ("datetime", "time", "timedelta")
# These are matched with a key in lower case, without its separators.
_ABOUT_THE_CALL = (
    r".*(?:latency|elapsed).*|took.*|rtt.*|duration[mun]s",  # latency_ms
    r"(?:response|query|execution|processing|search|wall)(?:time|duration)(?:[mun]s|millis|s|sec|seconds)?",
    r"x?(?:amzn?)?(?:trace|span|correlation|ray)id|traceparent",
)
# In a success any other time or id may be the answer.
NOISE_IN_SUCCESS = any_of(*_ABOUT_THE_CALL)
NOISE_IN_FAILURE = any_of(
    *_ABOUT_THE_CALL,
    r".*(?:duration|runtime|uptime|timing|timestamp).*",
    r".*time(?:taken|spent)?(?:[mun]s|millis|s|sec|seconds)?",  # response_time_ms
    r"(?:created|updated|modified|generated|fetched|retrieved|served|checked|started|finished)(?:at|on)?|ts|now|asof",
    r"x?(?:amzn?)?(?:request|req|invocation|execution|call)id|etag|nonce",
)
_SEPARATORS = pattern(r"[\W_]")
_UUID = pattern(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
_ERROR_STATUSES = ("error", "errored", "err", "denied", "forbidden", "unauthorized", "not_found")
_EXPLANATIONS = ("error", "errors", "message", "reason", "detail")


def first_text(fields: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    for key in keys:
        value = fields.get(key)
        if isinstance(value, str):
            return value
    return None


def file_name(path: str) -> str:
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


def parsed(output: object) -> Any:
    """A dictionary or a list, or None if the output is no data."""
    if isinstance(output, str):
        text = output.strip()
        if not text or _CLOSING.get(text[0]) != text[-1] or len(text) > _LONGEST:
            return None
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return None
    if type(output) is dict:
        return output
    value = None if isinstance(output, (bytes, BaseException)) else _plain(output)
    return value if isinstance(value, (dict, list)) else None


def as_lines(
    value: Any, ignored: Collection[str], noise: Pattern[str] | None, key: str = "", depth: int = 0
) -> list[str]:
    """A line for each value, `order.total=120`, and a `-` before each item of a list. Noisy keys are left out."""
    if type(value) in _ATOMS:
        return [f"{key}={value}"]
    inner = parsed(value) if depth < _DEEPEST else None
    if not inner:
        # Any other id that stands alone is part of the answer. Without its hyphens, no mask takes it.
        if isinstance(value, str):
            return [f"{key}={value.replace('-', '') if '-' in value and _UUID.fullmatch(value) else value}"]
        return [] if noise is NOISE_IN_FAILURE and type(value).__name__ in _TIME_TYPES else [f"{key}={_plain(value)}"]
    lines = []
    if isinstance(inner, list):
        for item in inner:
            lines += [f"{key}=-", *as_lines(item, ignored, noise, key, depth + 1)]
    else:
        for name in sorted(inner, key=str):
            if name not in ignored and not (noise and _is_noisy(str(name)[:80], noise)):
                lines += as_lines(inner[name], ignored, noise, f"{key[-80:]}.{name}", depth + 1)
    return lines


@lru_cache(maxsize=1024)
def _is_noisy(key: str, noise: Pattern[str]) -> bool:
    return bool(noise.fullmatch(_SEPARATORS.sub("", key.lower())))


def reports_failure(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    for key in ("success", "ok", "succeeded", "successful"):
        if key in value and isinstance(value[key], bool):
            return not value[key]
    status = value.get("status", value.get("status_code", value.get("statusCode")))
    if isinstance(status, str):
        # A record that was looked up may have failed, such as a payment. Then it explains nothing.
        is_explained = status.lower() in ("fail", "failed", "failure") and any(map(value.get, _EXPLANATIONS))
        if is_explained or status.lower() in _ERROR_STATUSES:
            return True
    if (type(status) is int and 400 <= status < 600) or value.get("isError") is True or value.get("is_error") is True:
        return True
    for key in ("exit_code", "exitCode", "returncode"):
        if key in value and type(value[key]) is int and value[key]:
            return True
    error = value.get("error") or value.get("errors")
    return (error is True or isinstance(error, (str, dict, list))) and not (value.get("data") or value.get("result"))


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, (str, bytes, int, float, dict, list)):
        return value
    if isinstance(value, (tuple, set, frozenset)):
        return list(value) if isinstance(value, tuple) else sorted(value, key=repr)
    if hasattr(type(value), "__pydantic_fields__"):
        return {**vars(value), **(value.__pydantic_extra__ or {}), **(value.__pydantic_private__ or {})}
    return state_of(value)
