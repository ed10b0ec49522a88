"""Where two results, or two sets of arguments, differ. All that it gives has its secrets masked."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile, zip_longest

from loopbreak.core.messages import preview
from loopbreak.core.reading.secrets import HIDDEN, hide_secrets
from loopbreak.wire.fields import Fields, parsed

_MOST_LOOKED_AT = 50
# Results that differ in more places than this really are different, and no mask should say otherwise.
_MOST_MASKS = 3
_LONGEST_SHOWN = 100
_CONTEXT = 30
_LAST_WORD = re.compile(r"[\w.-]*$")  # the 12 of "took 12", which would otherwise leave a 1 in common with "took 15"


@dataclass(frozen=True, slots=True)
class Difference:
    old: str
    new: str
    key: str = ""  # the field that holds it, in data
    pattern: str = ""  # one that masks it, in text


def differences(old: str, new: str, are_same: Callable[[str, str], bool]) -> list[Difference]:
    """Leaves out what `are_same` takes for noise. It is asked about one place at a time, with other text round it."""
    if (before := parsed(old)) and (after := parsed(new)):
        found = [
            _of_field(key, *values)
            for key, *values in islice(_leaves("", before, after), _MOST_LOOKED_AT)
            if not are_same(*(json.dumps({"about": "this", key: value}) for value in values))
        ]
    else:
        lines, others = Counter(old.splitlines()), Counter(new.splitlines())
        pairs = islice(zip_longest(lines - others, others - lines, fillvalue=""), _MOST_LOOKED_AT)
        found = [_of_line(*pair) for pair in pairs if not are_same(*(f"about this\n{line}" for line in pair))]
    return found if len(found) <= _MOST_MASKS else [Difference(each.old, each.new) for each in found]


def field_differences(old: Fields, new: Fields) -> list[Difference]:
    return [_of_field(key, old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key)]


def common_start(one: str, other: str) -> str:
    return "".join(pair[0] for pair in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _leaves(key: str, old: object, new: object) -> Iterator[tuple[str, object, object]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _leaves(name, old.get(name), new.get(name))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from _leaves(key, *pair)
    elif old != new:
        yield key, old, new


def _of_field(key: str, old: object, new: object) -> Difference:
    """A value is masked together with its key, which may be all that marks it as a secret."""
    was, now = (preview({key: value}, _LONGEST_SHOWN).removeprefix("{").removesuffix("}") for value in (old, new))
    return Difference(was, now, key=hide_secrets(key, _LONGEST_SHOWN))


def _of_line(old: str, new: str) -> Difference:
    old, new = (hide_secrets(line.strip(), _LONGEST_SHOWN) for line in (old, new))
    start = _LAST_WORD.sub("", common_start(old, new).partition(HIDDEN)[0], count=1)[-_CONTEXT:]
    end = _LAST_WORD.sub("", common_start(old[::-1], new[::-1]).partition(HIDDEN)[0], count=1)[::-1][:_CONTEXT]
    pattern = ""
    if any(map(str.isalpha, start)):
        pattern = _literal(start) + ".*"
    elif any(map(str.isalpha, end)) and not end.endswith("…"):
        pattern = "(?m)^.*" + _literal(end)
    was, now = (f'"{line}"' if line else "no such line" for line in (old, new))
    return Difference(was, now, pattern=pattern)


def _literal(text: str) -> str:
    return re.escape(text).replace("\\ ", " ")
