"""Edits that keep putting a file back as it was.

A file's state is the digest of the whole file where we can read it, and otherwise of the text that the edit took out or
put in.
"""

from __future__ import annotations

from loopbreak.core.messages import REPORT
from loopbreak.core.reading import edits, roles
from loopbreak.core.reading.fingerprints import digest_text
from loopbreak.core.records import remember
from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import MAIN_AGENT, MAX_AGE, MAX_FILES, Stored, cite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from loopbreak.core.moment import Aftermath, Moment
    from loopbreak.core.state import Evidence, History

_REASON = "{label} flipped back and forth {count}×"
_PICK_A_VERSION = f"Find out which version is right, or {REPORT}."


class Flips(Stored):
    """A file's latest edit, and how many edits in a row have each undone the one before."""

    agent: str
    at: float
    is_whole_file: bool
    before: str | None
    after: str | None
    keys: Sequence[str]  # of the last two edits
    evidence: Evidence
    flips: int = 0


class EditedFiles(Stored):
    files: dict[str, Flips] = {}


class FlipFlop(Rule):
    name = "flip-flop"
    defaults = {"refuse_at": 4}
    texts = {
        "refuse-flip": f"Do not flip it again: {{reason}}. {_PICK_A_VERSION} {{lift}} {{way_on}}",
        "remind-flip": f"Do not flip it again: {{reason}}. {_PICK_A_VERSION} {{way_on}}",
    }

    def before(self, moment: Moment) -> Objection | None:
        action, last = moment.action, _last_edit(moment)
        if not last or last.flips + 1 < (action.refuse_at or self.limits["refuse_at"]):
            return None
        if action.file is None:
            before, after = edits.stated(action, last.after)
        else:
            # The edit before last led from this very state to the other, so the same edit will again.
            repeats_it = last.flips and last.keys[0] == action.key
            before, after = action.file.before, last.before if repeats_it else action.file.after
        if (before, after) != (last.after, last.before):
            return None
        return Objection(self.name, "refuse-flip", _REASON, last.flips, last.evidence, predicts=False)

    def after(self, moment: Aftermath) -> Objection | None:
        action, notes = moment.action, moment.history.notes_of(EditedFiles)
        if action.role != roles.EDIT:
            if action.command and moment.is_change and (action.command.edits or action.command.restores):
                # The command may have altered any file, and we would see that only in those that we can read.
                notes.files = {file: last for file, last in notes.files.items() if last.is_whole_file}
            return None
        if not action.path or moment.outcome.failed:
            return None
        last, is_whole_file = _last_edit(moment), moment.file_before is not None
        if is_whole_file:
            before, after = moment.file_before, moment.outcome.file_after
        else:
            before, after = edits.stated(action, last.after if last else None)
        if before == after and before is not None:
            return None
        agent = action.call.agent or MAIN_AGENT
        edit = Flips(agent, moment.now, is_whole_file, before, after, ("", action.key), (moment.call_id,))
        remember(notes.files, digest_text(action.path), edit, MAX_FILES)
        if not last or None in (before, after) or (before, after) != (last.after, last.before):
            return None
        edit.flips, edit.keys, edit.evidence = (
            last.flips + 1,
            (last.keys[1], action.key),
            cite(last.evidence, moment.call_id),
        )
        # Only where nothing is refused do the flips get this far.
        if edit.flips == (action.refuse_at or self.limits["refuse_at"]):
            return Objection(self.name, "remind-flip", _REASON, edit.flips, last.evidence)
        return None

    def forget_agent(self, history: History, name: str) -> None:
        notes = history.notes_of(EditedFiles)
        notes.files = {file: last for file, last in notes.files.items() if last.agent != name}


def _last_edit(moment: Moment) -> Flips | None:
    """Of the file that this call edits, if it was the same agent's."""
    action = moment.action
    if action.role != roles.EDIT or not action.path:
        return None
    last = moment.history.notes_of(EditedFiles).files.get(digest_text(action.path))
    is_own = last and last.agent == (action.call.agent or MAIN_AGENT) and moment.now - last.at <= MAX_AGE
    return last if is_own else None
