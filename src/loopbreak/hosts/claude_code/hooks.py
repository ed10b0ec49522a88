"""Claude Code's classic hooks, which do the work where mods are switched off."""

from __future__ import annotations

import os

from loopbreak.core.events import Call, CallEnded, Compaction, Prompt, Reply, Result
from loopbreak.core.lazy import any_of
from loopbreak.core.messages import stop_notice
from loopbreak.core.reading.fingerprints import digest_text
from loopbreak.core.rules.budget import Budget
from loopbreak.core.verdicts import ALLOW
from loopbreak.hooks.calls import CallNotes
from loopbreak.hooks.notes import AgentNotes, Notes
from loopbreak.hooks.session import Session
from loopbreak.hosts.claude_code import other_hosts
from loopbreak.hosts.claude_code.profile import HOST, PROFILE
from loopbreak.hosts.claude_code.results import result_of
from loopbreak.wire.content import text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from loopbreak.core.events import Event
    from loopbreak.core.verdicts import Verdict
    from loopbreak.stores.sqlite.store import SQLiteStore

# How the host words what never ran: failed validation, an unknown tool, a denial by a rule or a hook.
_NEVER_RAN = any_of(
    r"<tool_use_error>|PreToolUse:",  # PreToolUse:Bash hook error: not on Fridays
    r"Permission (?:to use|for this)|The user doesn't want to",  # Permission to use Bash has been denied.
    r"Claude requested permissions",  # Claude requested permissions to read /etc, but you haven't granted it yet.
    r"This (?:Bash )?command .{0,200}requires? approval",  # This command requires approval
    r".{0,400} needs approval\. The path",  # touch in '/srv' needs approval. The path is inside the working directories
)


class _Schedule(Notes):
    scheduled: list[str] = []  # a digest of each prompt that a timer may send


class _Messages(AgentNotes):
    finished_messages: int = 0


def handle_hook(event: dict[str, Any], store: SQLiteStore) -> dict[str, Any] | None:
    tells_messages = other_hosts.keeps_contract(event, store)
    if not (tells_messages or other_hosts.is_told_in_full(event)):
        return None
    name, agent = event["hook_event_name"], event.get("agent_id")
    project = os.environ.get("CLAUDE_PROJECT_DIR") or event.get("cwd")
    session = Session(store, HOST, event["session_id"], project, PROFILE, event.get("transcript_path"))
    if name in ("PreToolUse", "PostToolUse", "PostToolUseFailure"):
        return _on_call(session, event, tells_messages)

    # The hooks on a call, which are the commonest, have no use for the transcript.
    from loopbreak.hosts.claude_code import cursor, last_words

    if name == "PostToolBatch":
        verdict = session.handle_all([*_sweep(session, event), *cursor.new_replies(session, event)])
        return _answer(name, verdict, session)
    if name == "UserPromptSubmit":
        return _answer(name, _prompt(session, event), session)
    if name == "Stop":
        return _answer(name, _ending(session, event), session)
    if name == "SessionStart" and event.get("source") == "compact":
        session.handle(Compaction(agent))
    elif name == "SessionStart":
        session.end()
    elif name == "SessionEnd":
        session.handle_all(cursor.new_replies(session, event))  # The last reply's usage may have come only now.
        session.end()
        return last_words.say(session)
    elif name == "SubagentStop" and agent:
        session.handle_all(cursor.new_replies(session, event))
        session.end(agent)
    return None


def _on_call(session: Session, event: dict[str, Any], tells_messages: bool) -> dict[str, Any]:
    name, agent = event["hook_event_name"], event.get("agent_id")
    has_ended = name != "PreToolUse"
    message: int | str
    if tells_messages:
        message = _message(session, agent)
    else:
        message = session.notes.update(CallNotes, lambda notes: notes.overlapping_calls(has_ended), agent)
    call = _call(event, event, message)
    if has_ended:
        return _answer(name, session.after(call, _result(event)), session)
    verdict = session.before(call)
    if verdict is not ALLOW and not tells_messages:
        session.notes.update(CallNotes, lambda notes: notes.note_refusal(verdict), agent)
    return _answer(name, verdict, session, call.batch)


def _prompt(session: Session, event: dict[str, Any]) -> Verdict:
    from loopbreak.hosts.claude_code import cursor
    from loopbreak.hosts.claude_code.prompts import prompt_events

    text = event["prompt"]
    is_scheduled = digest_text(text.strip()) in session.notes.read(_Schedule).scheduled
    events = prompt_events(text, Prompt(automatic=is_scheduled))
    if not any(isinstance(told, Prompt) and told.automatic for told in events):
        session.handle_all(cursor.new_replies(session, event))  # They belong to the turn before.
        cursor.skip_to_end(session, event)
    return session.handle_all(events)


def _ending(session: Session, event: dict[str, Any]) -> Verdict:
    """The model wants to end its turn. Only now do we learn that a Stop hook overruled its previous ending."""
    from loopbreak.hosts.claude_code import cursor

    # A scheduled prompt looks like a typed one, so we learn its text here.
    scheduled = [digest_text(cron["prompt"].strip()) for cron in event.get("session_crons") or ()]
    session.notes.put(_Schedule, scheduled=scheduled)
    woken = [Prompt(automatic=True, text=cursor.next_feedback(session, event))] if event.get("stop_hook_active") else []
    reply = Reply(event.get("last_assistant_message") or "", batch=_message(session, None, ends=True))
    verdict = session.handle_all([*woken, reply, *cursor.new_replies(session, event)])
    # A reminder here wakes the model, which is no way to save tokens.
    return ALLOW if verdict.action == "remind" and verdict.rule == Budget.name else verdict


def _message(session: Session, agent: str | None, ends: bool = False) -> int:
    """The number of the agent's current model message. Each PostToolBatch or Stop ends one."""

    def number(notes: _Messages) -> int:
        current = notes.finished_messages
        notes.finished_messages += ends
        return current

    return session.notes.update(_Messages, number, agent)


def _call(event: dict[str, Any], use: dict[str, Any], message: int | str) -> Call:
    keywords = {"id": use.get("tool_use_id"), "agent": event.get("agent_id"), "cwd": event.get("cwd")}
    return Call(use["tool_name"], use.get("tool_input"), batch=message, **keywords)


def _result(event: dict[str, Any]) -> Result:
    if event["hook_event_name"] == "PostToolUseFailure":
        return result_of(event.get("error"), {"interrupted": event.get("is_interrupt")}, failed=True)
    return result_of(None, event.get("tool_response"), failed=False)


def _sweep(session: Session, event: dict[str, Any]) -> Iterator[Event]:
    """The calls that never ran, and the successes that the PostToolUse hook's matcher leaves out.

    The rest have been counted, which their ids tell.
    """
    message = _message(session, event.get("agent_id"), ends=True)
    for use in event["tool_calls"]:
        text = text_of(use.get("tool_response"))
        yield CallEnded(_call(event, use, message), result_of(text, failed=_NEVER_RAN.match(text) is not None))


def _answer(name: str, verdict: Verdict, session: Session, message: object = None) -> dict[str, Any]:
    """`message` is that of a call that is about to run."""
    answer: dict[str, Any] = {}
    if name == "PreToolUse":
        ends_turn = session.stops.must_end(verdict, message)
    else:
        ends_turn = verdict.action == "stop" and not verdict.agent
    if verdict.action != "allow" and (name == "PreToolUse" or not ends_turn):
        if name == "PreToolUse":
            said = {"permissionDecision": "deny", "permissionDecisionReason": verdict.message}
        else:
            said = {"additionalContext": verdict.message}
        answer["hookSpecificOutput"] = {"hookEventName": name, **said}
    if ends_turn:
        answer.update({"continue": False, "stopReason": stop_notice(verdict)})
    notice = stop_notice(verdict) if verdict.action == "stop" else session.take_notice()
    if notice:
        from loopbreak.hosts.claude_code import last_words

        answer["systemMessage"] = notice
        last_words.keep(session, notice)
    return answer
