"""Edits that keep putting a file back as it was.

A file's state is the digest of the whole file where we can read it, and otherwise of the text that the edit took out or
put in. Taking a fix out to check its test looks the same, so new evidence starts the count over: a new edit elsewhere,
or a new result of a check.
"""

from __future__ import annotations

from loopbreak.core.grades import LIKELY, PROVEN, is_due
from loopbreak.core.reading import edits
from loopbreak.core.reading.fingerprints import digest_path
from loopbreak.core.records import remember
from loopbreak.core.rules.detector import Detector, Objection
from loopbreak.core.state import MAIN_AGENT, MAX_AGE, MAX_FILES, Stored, Tally

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from loopbreak.core.moment import AfterCall, AtCall
    from loopbreak.core.state import History

_REASON = "{label} flipped back and forth {count}×"


class LatestEdit(Tally):
    """Of one file. Its count is of the edits in a row that have each undone the one before."""

    at: float = 0.0
    is_whole_file: bool = False
    before: str | None = None
    after: str | None = None
    keys: Sequence[str] = ("", "")  # of the last two edits
    has_failed: bool | None = None  # whether a check has failed on this version; None if none has run
    other_has_failed: bool | None = None  # and on the version before
    needs_check: bool = False  # a flip was refused, and the agent has run no check since


class EditedFiles(Stored):
    files: dict[str, LatestEdit] = {}


class FlipFlop(Detector):
    name = "flip-flop"
    rules = (name,)

    def before(self, call: AtCall) -> Objection | None:
        last = _last_edit(call) if call.action.edited_file else None
        if not last or not _undoes(call, last):
            return None
        if last.has_failed and last.other_has_failed is False:
            return None  # It puts back the version that passed. To refuse that would leave the bug in the file.
        if not last.needs_check and last.count + 1 < _limit(call):
            return None
        if not (last.needs_check or call.action.refuse_at or is_due(last.count, 0, last.refused_at)):
            return None
        last.needs_check = call.settings.mode_of(self.name, call.action.overrides) == "enforce"
        old_steps = call.agent.old_steps.count if call.agent.old_steps else 0
        objection = self._objection(last, "refuse-flip").but(lasted=old_steps, needs_check=True)
        return objection.but(grade=PROVEN) if call.action.refuse_at else objection

    def after(self, call: AfterCall) -> Objection | None:
        action, notes = call.action, call.history.find_notes(EditedFiles)
        if notes:
            _weigh_evidence(call, notes)
        if not action.edited_file or call.outcome.failed:
            return None
        last, is_whole_file = _last_edit(call), call.file_before is not None
        if is_whole_file:
            before, after = call.file_before, call.outcome.file_after
        else:
            before, after = edits.stated(action.fields, last.after if last else None)
        if before == after and before is not None:
            return None
        is_flip = last and None not in (before, after) and (before, after) == (last.after, last.before)
        edit = last if last and is_flip else LatestEdit(count=-1)
        earlier = edit.evidence
        edit.add(call.call_id, call.message, call.agent_name)
        edit.at, edit.is_whole_file, edit.before, edit.after = call.now, is_whole_file, before, after
        edit.has_failed, edit.other_has_failed = None, edit.has_failed
        edit.keys = (edit.keys[1], call.key)
        remember(call.history.notes_of(EditedFiles).files, digest_path(action.edited_file), edit, MAX_FILES)
        # Where flips are refused, that speaks for itself.
        if edit.refused_at or not is_due(edit.count, _limit(call), edit.reminded_at):
            return None
        return self._objection(edit, "remind-flip").but(evidence=earlier)

    def forget_agent(self, history: History, name: str) -> None:
        notes = history.notes_of(EditedFiles)
        notes.files = {file: last for file, last in notes.files.items() if last.agent != name}

    def _objection(self, edit: LatestEdit, text: str) -> Objection:
        return Objection(self.name, self.name, LIKELY, text, _REASON, edit.count, edit.evidence, edit)


def _limit(call: AtCall) -> int:
    return call.action.refuse_at or int(call.settings.rules[FlipFlop.name]["refuse_at"])


def _undoes(call: AtCall, last: LatestEdit) -> bool:
    action = call.action
    if action.file is None:
        before, after = edits.stated(action.fields, last.after)
    elif last.count and last.keys[0] == call.key:
        # The edit before last led from this very state to the other, so the same edit will again.
        before, after = action.file.before, last.before
    else:
        before, after = action.file.before, action.file.after
    return None not in (before, after) and (before, after) == (last.after, last.before)


def _weigh_evidence(call: AfterCall, notes: EditedFiles) -> None:
    action, command = call.action, call.action.command
    if command and call.is_change and (command.edits or command.restores):
        # The command may have altered any file, and we would see that only in those that we can read.
        notes.files = {file: last for file, last in notes.files.items() if last.is_whole_file}
    is_new_edit = action.edits_files and call.is_news and not call.outcome.failed
    if not (is_new_edit or action.is_check):
        return
    own_file = action.edited_file and digest_path(action.edited_file)
    for file, last in notes.files.items():
        if file != own_file:
            last.needs_check = False
            if action.is_check:
                last.has_failed = last.has_failed or call.outcome.failed
            if call.is_news and last.count > 1:
                last.count, last.reminded_at, last.refused_at = 1, 0, 0  # the flip that this evidence is about


def _last_edit(call: AtCall) -> LatestEdit | None:
    """Of the file that this call edits, if it was the same agent's."""
    path = call.action.edited_file
    notes = call.history.find_notes(EditedFiles) if path else None
    last = notes.files.get(digest_path(path)) if notes and path else None
    is_own = last and last.agent == (call.agent_name or MAIN_AGENT) and call.now - last.at <= MAX_AGE
    return last if is_own else None
