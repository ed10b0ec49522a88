"""The command line of the loop-circuit-breaker skill, which its check.py runs.

It is told of failures alone and never sees the work in between, so each call has a history of its own, and a pause is
no sign of waiting. A call trips when the engine would refuse its next try.
"""

from __future__ import annotations

import argparse
import os
import sys
import time

from loopbreak._config import combined, layers
from loopbreak.core import incidents, saving
from loopbreak.core.engine import Engine
from loopbreak.core.events import Call, CallEnded, Result
from loopbreak.core.messages import NOTE_MARK, REFUSAL_MARK, preview
from loopbreak.core.moment import Aftermath
from loopbreak.core.reading.fingerprints import Incomparable
from loopbreak.core.settings import ConfigError, Settings, merged
from loopbreak.core.state import MAX_AGE
from loopbreak.hosts.openclaw.profile import PROFILE
from loopbreak.hosts.openclaw.skill_state import editing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from loopbreak.hosts.openclaw.skill_state import Record, State

OK, FAULT, TRIPPED = 0, 1, 2
_PROFILE = PROFILE.but(lift="The user can lift this by telling you how to go on.", has_turns=False)
_NAME_LENGTH = 100
_DETAIL_LENGTH = 1000
_INCIDENTS_SHOWN = 10
_TEXT_FLAGS = ("--tool", "--args", "--error", "--resolve", "--resolution", "--new-session")
_FIXED = {"waiting": {"long_seconds": MAX_AGE + 1}}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # The usual status for this, 2, would read as a trip.
        self.exit(FAULT, f"{self.format_usage()}{self.prog}: {message}\n")


def main(argv: list[str]) -> int:
    options = _parse(argv)
    try:
        with editing() as state:
            status, lines = _carry_out(state, options)
    except (OSError, ConfigError, Incomparable) as error:
        cause = f"the arguments are {error}" if isinstance(error, Incomparable) else error
        print(f"check.py: nothing was recorded: {cause}", file=sys.stderr)
        return FAULT
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(map(_printable, lines)).encode(encoding, "replace").decode(encoding))
    return status


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="check.py",
        description="Tells a retry from a loop. Exits 2 on a trip, 1 on an error of its own, and otherwise 0.",
        allow_abbrev=False,
    )
    parser.add_argument("--record", action="store_true", help="record a failed call")
    parser.add_argument("--tool", metavar="T", help="the tool that failed")
    parser.add_argument("--args", metavar="JSON", default="{}", help="its arguments; other text is compared as it is")
    parser.add_argument("--error", metavar="TEXT", default="", help="its error")
    parser.add_argument("--status", action="store_true", help="show the failing calls and the latest incidents")
    parser.add_argument("--resolve", metavar="TOOL", help="forget this tool's failures and close its incidents")
    parser.add_argument("--resolution", metavar="TEXT", help="how it was resolved")
    parser.add_argument("--new-session", metavar="ID", help="start over, under this name")
    parser.add_argument("--set-threshold", metavar="N", type=int, help="trip at the Nth deterministic failure")
    options = parser.parse_args(_values_attached(argv))
    if options.record != bool(options.tool):
        parser.error("--record and --tool go together")
    if options.resolution is not None and not options.resolve:
        parser.error("--resolution needs --resolve TOOL")
    if options.set_threshold is not None and options.set_threshold < 2:
        parser.error(f"--set-threshold must be 2 or more, not {options.set_threshold}: one failure is no loop")
    if not any((options.record, options.status, options.resolve, options.new_session, options.set_threshold)):
        parser.error("give --record, --status, --resolve TOOL, --new-session ID or --set-threshold N")
    return options


def _values_attached(argv: list[str]) -> list[str]:
    """An error may well begin with a dash, which argparse would take for a flag."""
    words, attached = iter(argv), []
    for word in words:
        value = next(words, None) if word in _TEXT_FLAGS else None
        attached.append(word if value is None else f"{word}={value}")
    return attached


def _carry_out(state: State, options: argparse.Namespace) -> tuple[int, list[str]]:
    status, lines = OK, []
    if options.new_session:
        state.forget(lambda call: True, "a new session")
        state.session = preview(options.new_session, _NAME_LENGTH)
        lines.append(f"Session {state.session} starts with no failures.")
    if options.set_threshold:
        state.threshold = options.set_threshold
        lines.append(_thresholds(state))
    if options.resolve:
        tool = preview(options.resolve, _NAME_LENGTH)
        resolution = preview(options.resolution or "resolved", _DETAIL_LENGTH)
        found = state.forget(lambda call: call["tool"] == tool, resolution)
        lines.append(f"Resolved {tool}: {resolution}" if found else f"No failure of {tool} is on record.")
    if options.record:
        status, said = _record(state, options.tool, options.args, options.error)
        lines += said
    if options.status:
        lines += _status(state)
    return status, lines


def _settings(state: State) -> Settings:
    given = merged(combined(layers(os.getcwd())), _FIXED)
    if state.threshold:
        retries = state.threshold - 1
        given["retries"] = {"deterministic": retries, "unknown": retries + 1, "transient": retries + 2}
    return Settings(given)


def _record(state: State, tool: str, args: str, error: str) -> tuple[int, list[str]]:
    settings = _settings(state)
    if settings.mode == "off":
        return OK, ["Not recorded: loopbreak's mode is off."]
    engine, call = Engine(settings, _PROFILE), Call(tool, args)
    action = engine.describe(call)
    history = saving.loads(state.calls.get(action.key, {}).get("history"))
    judgement = engine.judge(history, CallEnded(call, Result(error, failed=True)))
    reminder, moment = judgement.verdict, judgement.moment
    if not isinstance(moment, Aftermath) or not moment.entry.failed:
        return OK, ["Not recorded: this does not count as a failed try."]
    facts = {
        "tool": preview(tool, _NAME_LENGTH),
        "arguments": preview(action.args, _DETAIL_LENGTH),
        "error": preview(error, _DETAIL_LENGTH),
        "error_class": moment.outcome.error_class(),
        "count": moment.entry.streak.tries,
        "first": moment.entry.streak.began,
        "last": time.time(),
    }
    state.calls[action.key] = {**facts, "history": saving.dumps(history)}
    forecast = engine.judge(history, call).verdict
    if forecast.message:
        found = {"event": incidents.EVENT, "session": state.session, "call": action.key, "rule": forecast.rule, **facts}
        _note_incident(state, {**found, "resolution": None})
    else:
        state.close(action.key, incidents.MOVED_ON)
    if forecast.message and forecast.enforced:
        advice = forecast.message.removeprefix(REFUSAL_MARK)
        return TRIPPED, [f"{incidents.EVENT}: do not retry. {advice}", *_details(facts)]
    notes = [reminder.message.removeprefix(NOTE_MARK)] if reminder.message and reminder.enforced else []
    return OK, [f"Recorded: {_summary(facts)}. It may be tried again.", *notes]


def _note_incident(state: State, incident: Record) -> None:
    earlier = state.open_incident(incident["call"])
    if earlier:
        state.incidents.remove(earlier)
    state.incidents.append(incident)


def _status(state: State) -> list[str]:
    lines = [f"Session: {state.session}", _thresholds(state), f"Failing calls: {len(state.calls)}"]
    for key, call in state.calls.items():
        lines += [f"- {_summary(call)}{', tripped' if state.open_incident(key) else ''}", *_details(call)]
    lines.append(f"Incidents: {len(state.incidents)}")
    for incident in reversed(state.incidents[-_INCIDENTS_SHOWN:]):
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(incident["last"]))
        lines.append(f"- {when} {incidents.EVENT} {_summary(incident)}: {incident['resolution'] or 'open'}")
    return lines


def _thresholds(state: State) -> str:
    counts = ", ".join(f"{retries + 1} {kind}" for kind, retries in _settings(state).retries.items())
    return f"Equal failures that trip: {counts}"


def _summary(call: Record) -> str:
    return f"{call['tool']} failed {call['count']}× ({call.get('error_class')})"


def _details(call: Record) -> list[str]:
    return [f"  arguments: {call['arguments']}", f"  error: {call['error']}"]


def _printable(line: str) -> str:
    """One line, with nothing that a terminal would act on."""
    return "".join(character if character.isprintable() else " " for character in line)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
