"""`/loopbreak status`, `mode` and `allow`, for plugin users, who have no `loopbreak` command."""

from __future__ import annotations

import os
import re
import time

from loopbreak import _config_edits
from loopbreak._config import MODE_VARIABLE
from loopbreak._paths import project_config_file
from loopbreak.core.reading.secrets import HIDDEN, hide_secrets
from loopbreak.core.settings import MODES, ConfigError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.events import Call
    from loopbreak.hosts.session import Session

_USAGE = f"Usage: /loopbreak status | mode [{'|'.join(MODES)}] | allow [PATTERN] [--why] [NOTE]"
_INCIDENTS_SHOWN = 5
_LONGEST_SUBJECT = 200


def run(session: Session, words: str, last_refused: Call | None) -> str:
    verb, _, rest = words.strip().partition(" ")
    try:
        if verb in ("", "status"):
            return _status(session)
        if verb == "mode":
            return _mode(session, rest.strip())
        if verb == "allow":
            return _allow(session, rest.strip(), last_refused)
    except (ConfigError, OSError) as error:
        return str(error)
    return _USAGE


def _status(session: Session) -> str:
    problem = session.update_notes(lambda notes: notes.get("problem"))
    lines = [problem or f"Mode: {session.mode}.", *(session.meter() or ["Nothing is stuck."])]
    for incident in session.store.incidents(session.conversation, limit=_INCIDENTS_SHOWN):
        when = time.strftime("%H:%M", time.localtime(incident["last"]))
        action = incident["action"] if incident["enforced"] else f"would {incident['action']}"
        lines.append(f"{when} {action}: {incident['reason']} ({incident['resolution'] or 'open'})")
    return "\n".join(lines)


def _mode(session: Session, mode: str) -> str:
    if mode not in MODES:
        return f"Mode: {session.mode}. The modes are {', '.join(MODES)}."
    file = project_config_file(session.cwd)
    _config_edits.set_value(file, "mode", mode)
    session.unstick()
    session.reload()
    overruled = f" But {MODE_VARIABLE} overrules it." if os.environ.get(MODE_VARIABLE, mode) != mode else ""
    return f"Mode set to {mode} in {file}.{overruled}"


def _allow(session: Session, words: str, last_refused: Call | None) -> str:
    pattern, flag, note = (part.strip() for part in words.partition("--why"))
    if not flag:
        given = re.match(r"""["']?([^\s("']+\(.*\)|\S*(?:\*|__)[^\s"']*)["']?(?: |$)""", words)
        pattern, note = (given[1], words[given.end() :]) if given else ("", words)
    if not pattern and last_refused is None:
        return f"No call has been refused yet, so name one, such as Bash(gh run view *). {_USAGE}"
    if last_refused and not pattern:
        pattern = _pattern_for(session, last_refused)
    file = project_config_file(session.cwd)
    added = _config_edits.allow(file, pattern.strip("\"'"), note.strip().strip("\"'") or "a false alarm")
    session.unstick()
    session.reload()
    return f"{pattern} is {'now' if added else 'already'} allowed in {file}."


def _pattern_for(session: Session, call: Call) -> str:
    """The call itself, with `*` for what must not go into a file that the team shares."""
    action = session.describe(call)
    subject = action.subject()
    if subject is None:
        return call.tool
    if subject == action.path and subject.startswith(session.cwd + os.sep):
        subject = "*" + subject[len(session.cwd) :]
    shown = hide_secrets(subject, _LONGEST_SUBJECT).replace(HIDDEN, "*")
    return f"{call.tool}({shown[:-1] + '*' if shown.endswith('…') else shown})"
