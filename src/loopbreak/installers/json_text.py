"""Edits JSON as text, so that layout and comments survive. Removing what was added gives back the same characters."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_COMMENT = r"//[^\r\n]*+|/\*.*?\*/"
_TOKEN = re.compile(rf'{_STRING}|{_COMMENT}|[{{}}\[\],:]|[^\s{{}}\[\],:"/]+', re.DOTALL)
# An unclosed string or comment runs to the end, so that no stretch is searched twice.
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|({_COMMENT})|\".*|/\*.*", re.DOTALL)
_INDENT = re.compile(r"[ \t]*")


@dataclass
class _Node:
    start: int  # of its key, if it has one
    value_start: int
    end: int
    lead: int  # where the blank before it begins
    key: str | None
    follows_line_comment: bool = False
    comma: int | None = None  # the one after it
    tail: int = 0  # in a container, where the blank before the closing bracket begins
    children: list["_Node"] = field(default_factory=list)


def loads(text: str, *, comments: bool) -> Any:
    """Raises ValueError, which names the line."""
    if comments:
        text = _STRING_OR_COMMENT.sub(lambda found: re.sub(r"[^\n]", " ", found[1]) if found[1] else found[0], text)
    return json.loads(text, parse_constant=_reject)


def edited(text: str, wanted: Any) -> str:
    """The text with the fewest members added, removed or replaced that make it hold `wanted`."""
    while (current := loads(text, comments=True)) != wanted:
        text = _one_step(text, _tree(text), current, wanted)
    return text


def _one_step(text: str, node: _Node, current: Any, wanted: Any) -> str:
    if isinstance(current, dict) and isinstance(wanted, dict):
        # Of two members with one key, the later counts.
        members = {child.key: child for child in node.children}
        for key, value in wanted.items():
            if key not in current:
                return _appended(text, node, key, value)
            if current[key] != value:
                return _one_step(text, members[key], current[key], value)
        return _removed(text, node, next(members[key] for key in current if key not in wanted))
    if isinstance(current, list) and isinstance(wanted, list):
        shared = min(len(current), len(wanted))
        at = next((at for at in range(shared) if current[at] != wanted[at]), shared)
        if at == len(current):
            return _appended(text, node, None, wanted[at])
        if len(current) > len(wanted) and current[at] not in wanted[at:]:
            return _removed(text, node, node.children[at])
        return _one_step(text, node.children[at], current[at], wanted[at])
    kept = _comments(text, node.value_start, node.end)
    return text[: node.value_start] + kept + json.dumps(wanted) + text[node.end :]


def _appended(text: str, container: _Node, key: str | None, value: Any) -> str:
    name = "" if key is None else f"{json.dumps(key)}: "
    last = container.children[-1] if container.children else None
    outer, step = _line_start(text, container.start), _indent_step(text)
    if last and "\n" not in text[container.value_start : container.end]:
        addition = f" {name}{json.dumps(value)}"
    else:
        inner = _line_start(text, last.start) if last and "\n" in text[last.lead : last.start] else outer + step
        addition = inner + name + json.dumps(value, indent=step).replace("\n", inner)
        if container.tail == container.value_start + 1:
            addition += outer
    text = text[: container.tail] + addition + text[container.tail :]
    return f"{text[: last.end]},{text[last.end :]}" if last else text


def _removed(text: str, container: _Node, child: _Node) -> str:
    siblings, start, end = container.children, child.lead, child.end
    if child.comma is not None:
        text = text[: child.comma] + text[child.comma + 1 :]
    outer = _line_start(text, container.start)
    kept = _comments(text, child.start, end)
    if kept:
        start = child.start
        if text[end] in "\r\n":
            kept = kept.rstrip()
    elif (start - 1, end) == (container.value_start, container.tail) and text.startswith(outer, end):
        end += len(outer)
    elif child.follows_line_comment and text[end] not in "\r\n":
        start = child.start  # The line break is what ends the comment.
    text = text[:start] + kept + text[end:]
    before = siblings[-2].comma if child is siblings[-1] and len(siblings) > 1 else None
    return text if before is None else text[:before] + text[before + 1 :]


def _comments(text: str, start: int, end: int) -> str:
    """Those in a stretch that is about to go, each with a line break. We write none, so they are the user's."""
    line_start = _line_start(text, start)
    return "".join(found[1] + line_start for found in _STRING_OR_COMMENT.finditer(text, start, end) if found[1])


def _tree(text: str) -> _Node:
    """Of a text that `loads` accepts."""
    open_nodes = [_Node(0, 0, 0, 0, None)]
    named: _Node | None = None
    previous, previous_end = "", 0
    for token in _TOKEN.finditer(text):
        parent, sign = open_nodes[-1], token[0][0]
        if sign in "}]":
            parent.tail, parent.end = previous_end, token.end()
            open_nodes.pop()
        elif sign == ",":
            parent.children[-1].comma = token.start()
        elif sign == ":":
            named = parent.children.pop()
        elif sign != "/":
            node = _Node(token.start(), token.start(), token.end(), previous_end, None, previous.startswith("//"))
            if named:
                key = json.loads(text[named.start : named.end])
                node, named = replace(named, key=key, value_start=token.start(), end=token.end()), None
            parent.children.append(node)
            if sign in "{[":
                open_nodes.append(node)
        previous, previous_end = token[0], token.end()
    return open_nodes[0].children[0]


def _line_start(text: str, position: int) -> str:
    """A line break, and the indent of the line that holds the position."""
    indent = _INDENT.match(text, text.rfind("\n", 0, position) + 1)
    return ("\r\n" if "\r\n" in text else "\n") + (indent[0] if indent else "")


def _indent_step(text: str) -> str:
    first = re.search(r'\n([ \t]+)"', text)
    return first[1] if first else "  "


def _reject(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")
