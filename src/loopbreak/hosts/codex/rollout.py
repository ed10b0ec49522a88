"""What Codex's hooks leave out and its transcript, the rollout, tells: exit codes, failed calls, polls and messages."""

from __future__ import annotations

import json

from loopbreak.core.events import Result
from loopbreak.core.lazy import pattern
from loopbreak.hosts.tail import Tail, table, text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_REQUESTS = ("function_call", "custom_tool_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_SCRIPT_TOOL = "exec"
_SCRIPTED_ID = "exec-"
_SCRIPT_ERROR = "Script error:"
_STILL_RUNNING = ("Process running with session ID", "Script running with cell ID")
_FRAME = 200

# The hook already has the command, and the rest concern only the approval or when the call returns.
_NO_OPTIONS = ("cmd", "command", "justification", "prefix_rule", "yield_time_ms")
_SCRIPTED_OPTION = pattern(
    r"\b(workdir|sandbox_permissions|additional_permissions|max_output_tokens|tty|shell|login)[\"']?\s{0,8}:"
    r"\s{0,8}([^,}\n]{1,400})"
)
_TYPED = pattern(r"""\bchars\b(?!["']?\s{0,8}:\s{0,8}(?:""|''|``|null))""")
_PATCHED_FILE = pattern(r"\*\*\* (?:Update|Add) File: ([^\n\\]{1,400})")


class Message:
    """The tool calls of one model message, as far as it has been written."""

    def __init__(self, offset: int, requests: list[dict[str, Any]], call_id: str) -> None:
        self.offset = offset
        self.id = str(requests[0].get("call_id"))
        self.scripted = call_id.startswith(_SCRIPTED_ID)
        self.requests = [request for request in requests if _may_have_made(request, call_id)]
        self.source = "\n".join(map(_source, self.requests))

    def shell_options(self) -> dict[str, Any]:
        """What sets a command apart from the same text run before, such as leave to run outside the sandbox."""
        if self.scripted:
            found = {f"{name}: {value.strip()}" for name, value in _SCRIPTED_OPTION.findall(self.source)}
            return {"options": sorted(found)} if found else {}
        return {name: value for name, value in self.arguments().items() if name not in _NO_OPTIONS}

    def arguments(self) -> dict[str, Any]:
        try:
            return table(json.loads(self.source))
        except (ValueError, RecursionError):
            patched = _PATCHED_FILE.search(self.source)
            return {"file_path": patched[1].strip()} if patched else {}

    def may_hide_errors(self) -> bool:
        return self.scripted and ("catch" in self.source or "allSettled" in self.source)


class Rollout:
    def __init__(self, path: object) -> None:
        self._tail = Tail(path)

    def message(self, call_id: str, since: int = 0) -> Message | None:
        """The message that made the call, itself or by a script. Outputs are written between messages only."""
        requests: list[dict[str, Any]] = []
        first, found = 0, False
        for offset, payload in self._payloads('"call_id"', since):
            if payload.get("type") in _REQUESTS:
                first, found = offset, found or _may_have_made(payload, call_id)
                requests.append(payload)
            elif payload.get("type") in _OUTPUTS:
                if found:
                    break
                requests.clear()
        return Message(first, requests[::-1], call_id) if found else None

    def item(self, call_id: str, since: int) -> dict[str, Any]:
        """The record of a call that has ended. Failed patches and pictures have none."""
        for _, payload in self._payloads(f'"{call_id}"', since):
            item = table(payload.get("item"))
            if payload.get("type") == "item_completed" and item.get("id") == call_id:
                return item
        return {}

    def output(self, request_id: str, since: int) -> str | None:
        for _, payload in self._payloads(f'"{request_id}"', since):
            if payload.get("type") in _OUTPUTS and payload.get("call_id") == request_id:
                return text_of(payload.get("output"))
        return None

    def unreported_result(self, call_id: str, is_shell: bool, requests: list[str], since: int) -> Result | None:
        """The result of a call that had no PostToolUse, or None while it runs. `requests` may have made it."""
        item = self.item(call_id, since)
        if isinstance(item.get("exit_code"), int):
            return shell_result(item, "")
        if item.get("status") == "completed":
            return Result(interrupted=True)  # It worked, and our hook missed it.
        if item.get("type") == "McpToolCall":
            return Result(
                text_of(table(item.get("result")).get("content") or table(item.get("error")).get("message")), True
            )
        outputs = [self.output(request, since) for request in requests]
        text = "\n".join(filter(None, outputs))
        if None in outputs or any(sign in text[:_FRAME] for sign in _STILL_RUNNING):
            return None
        if "aborted by user" in text[:_FRAME]:
            return Result(interrupted=True)
        if not call_id.startswith(_SCRIPTED_ID):
            return Result(text, True)
        # A script outlives no patch, but it may leave a command running. An error that it caught is lost to us.
        error = text.rpartition(_SCRIPT_ERROR)[2].strip() if _SCRIPT_ERROR in text else ""
        return None if is_shell and not item and "PreToolUse" not in error else Result(error, True)

    def unhooked(self, since: int) -> set[str]:
        """What the agent did that fires no hook: "typed" into a terminal, "polled" one, or "slept" in a script."""
        done = set()
        for sign in ("write_stdin", "setTimeout"):
            for _, payload in self._payloads(sign, since):
                source = _source(payload)
                script = source if payload.get("name") == _SCRIPT_TOOL else ""
                if payload.get("name") == "write_stdin" or "write_stdin" in script:
                    done.add("typed" if _TYPED.search(source) else "polled")
                if "setTimeout" in script:
                    done.add("slept")
        return done

    def _payloads(self, sign: str, since: int) -> Iterator[tuple[int, dict[str, Any]]]:
        return ((offset, table(record.get("payload"))) for offset, record in self._tail.records(sign, since))


def shell_result(item: dict[str, Any], last_output: object) -> Result:
    """The hook has only the output since the last poll, and no exit code."""
    status = item.get("exit_code")
    if not isinstance(status, int):
        return Result(text_of(last_output))
    return Result(f"Exit code {status}\n{text_of(item.get('aggregated_output', last_output))}", status != 0)


def ran_in(item: dict[str, Any], reported: str) -> str:
    """The command's folder. Earlier versions of Codex report the session's to the hooks, whatever the `workdir`."""
    url = item.get("cwd")
    if not isinstance(url, str):
        return reported
    path = url.removeprefix("file://")
    if "%" in path and path != url:
        from urllib.parse import unquote

        path = unquote(path)
    return reported if path.replace("\\", "/").strip("/") == reported.replace("\\", "/").strip("/") else path


def _may_have_made(request: dict[str, Any], call_id: str) -> bool:
    return request.get("call_id") == call_id or (
        call_id.startswith(_SCRIPTED_ID) and request.get("name") == _SCRIPT_TOOL
    )


def _source(request: dict[str, Any]) -> str:
    return text_of(request.get("arguments", request.get("input")))
