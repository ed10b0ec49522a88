"""Sessions that follow each other at once, as in a shell loop, and get nowhere.

Each session starts with an empty history, so no other rule can see this. A session is idle if it had an old prompt,
left the project as it was, and brought no result that the earlier ones had not seen. One that did no more than write
notes is only suspected, as the notes may be the work.
"""

from __future__ import annotations

from loopbreak.core.lazy import pattern
from loopbreak.core.reading import roles
from loopbreak.core.reading.fingerprints import digest_text
from loopbreak.core.reading.labels import label
from loopbreak.core.records import Record
from loopbreak.core.verdicts import ALLOW, Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Final

    from loopbreak.core.events import Prompt, Reply
    from loopbreak.core.reading.actions import Action
    from loopbreak.core.reading.outcomes import Outcome
    from loopbreak.core.settings import Settings

NAME: Final = "idle-sessions"
LABEL = "sessions"

_MOST_DIGESTS = 200  # a session with more different results is taken to be at work
_LONG_SLEEP = 30
_NOTES_ENDINGS = (".md", ".txt", ".rst", ".org", "/notes", "/progress", "/todo")
_LONGEST_ENDING = len("/progress")  # A command's word may be a whole script.
_REDIRECTED_TO = pattern(r"""> ?["']?([^\s"';&|<>]{1,200})""")  # >> progress.md
_WITH_GIT = frozenset({"git", "cd", "cat", "$"})  # cd app && git commit -m "$(cat <<EOF
_NUMBER = pattern(r"[0-9][0-9]*")  # Far quicker to find than \d+.


class Activity(Record):
    """What one session did, in digests."""

    began: float = 0.0
    last: float = 0.0
    prompts: str = ""  # empty where the host does not show their text
    prompts_without_numbers: str = ""
    answer: str = ""
    results: list[str] = []
    note_taking: list[str] = []  # the results of reading and writing notes, and of git
    failure: str | None = None  # the label of the latest call that failed
    has_used_model: bool = False
    has_written_notes: bool = False
    is_busy: bool = False  # it waited for something, or did what we cannot compare

    def note_time(self, now: float) -> None:
        if not self.began or now < self.began:
            self.began = now
        if now > self.last:
            self.last = now

    def note_prompt(self, prompt: Prompt) -> None:
        if prompt.text and prompt.agent is None:
            self.prompts = digest_text(self.prompts + prompt.text)
            self.prompts_without_numbers = digest_text(self.prompts_without_numbers + _NUMBER.sub("0", prompt.text))

    def note_reply(self, reply: Reply) -> None:
        self.has_used_model = self.has_used_model or bool(reply.tokens or reply.cost)
        if reply.text and reply.agent is None:
            self.answer = digest_text(reply.text)

    def note_result(self, outcome: Outcome) -> None:
        action, self.has_used_model = outcome.action, True
        if self.is_busy or action.role in (roles.BOOKKEEPING, roles.TRANSPARENT) or outcome.is_our_refusal:
            return
        is_waiting = action.sleep >= _LONG_SLEEP or (outcome.is_known and outcome.says_under_way())
        self.is_busy = is_waiting or action.role in (roles.ALLOWED, roles.QUESTION)
        if outcome.failed:
            self.failure = label(action)
        is_about_notes = _is_about_notes(action)
        self.has_written_notes = self.has_written_notes or (is_about_notes and action.edits_files)
        digests, digest = self.note_taking if is_about_notes else self.results, _what_it_brought(outcome)
        if len(digests) >= _MOST_DIGESTS:
            self.is_busy = True
        elif digest not in digests:
            digests.append(digest)


class IdleSessions:
    """Is told each session of one job or project when it is over, in the order in which they began."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._limits = settings.rules[NAME]
        self._mode = settings.mode_of(NAME)
        self._seen: set[str] = set()
        self._latest_end: float | None = None
        self.idle = 0  # in a row
        self.suspected = 0  # in a row, the idle ones included
        self._reminders = 0

    def judge(self, session: Activity, changed: Collection[str] | None, next_began: float | None = None) -> Verdict:
        """`changed` are the project's files that differ after the session. With None, its own calls have to tell."""
        gap = None if self._latest_end is None else session.began - self._latest_end
        self._latest_end = max(session.last, self._latest_end or 0)
        if not (session.has_used_model and self._limits["enabled"]) or self._mode == "off":
            return ALLOW  # It may be waiting for a rate limit to lift, and it costs nothing.
        follows_at_once = gap is not None and 0 <= gap < self._settings.waiting["long_seconds"]
        ran_alone = next_began is None or next_began >= session.last
        repeats = follows_at_once and ran_alone and self._repeats(session) and all(map(is_notes_file, changed or ()))
        only_repeats = repeats and not changed and self._seen.issuperset(session.note_taking)
        wrote_notes = session.has_written_notes if changed is None else bool(changed)
        self._seen.update(session.results, session.note_taking)
        self._seen.update((session.prompts, session.prompts_without_numbers, session.answer))
        self.idle = self.idle + 1 if only_repeats else 0
        self.suspected = self.suspected + 1 if only_repeats or (repeats and wrote_notes) else 0
        self._reminders = self._reminders if self.suspected else 0
        return self._verdict(session)

    def _repeats(self, session: Activity) -> bool:
        if session.is_busy or not self._seen.issuperset(session.results):
            return False
        has_calls = bool(session.results or session.note_taking)
        has_old_answer = bool(session.answer) and session.answer in self._seen
        if not session.prompts:
            return has_old_answer or (has_calls and not session.answer)
        if session.prompts in self._seen:
            return has_calls or has_old_answer  # With no call, a new answer is what it was asked for.
        # "Attempt 7" is an old prompt, but "Summarise chapter 7" is not. Only what comes of it tells them apart.
        is_stuck = has_old_answer or session.failure is not None
        return session.prompts_without_numbers in self._seen and has_calls and is_stuck

    def _verdict(self, session: Activity) -> Verdict:
        stop_at, mode = self._limits["stop_at"], self._mode
        failing = f"; {session.failure} kept failing" if session.failure else ""
        if self.idle == stop_at:
            count, what, stops = self.idle, "changed nothing and brought nothing new", True
        elif self.suspected == stop_at * 2**self._reminders and self.idle < stop_at:
            self._reminders += 1
            count, what = self.suspected, "changed nothing but notes"
            stops = self._reminders == self._settings.stop_ignored_at
        else:
            return ALLOW
        return Verdict(
            "stop" if stops and mode != "remind" else "remind",
            NAME,
            reason=f"{count} sessions in a row {what}{failing}",
            label=LABEL,
            count=count,
            enforced=mode != "observe",
            grade="proven" if self.idle == stop_at else "suspected",
        )


def is_notes_file(path: str) -> bool:
    return f"/{path[-_LONGEST_ENDING:]}".lower().replace("\\", "/").endswith(_NOTES_ENDINGS)


def _is_about_notes(action: Action) -> bool:
    """What such a call gives is new in each session that has added a note, or committed one."""
    if action.command and not action.edits_files:
        programs = {step.program for step in action.command.steps}
        if "git" in programs and programs <= _WITH_GIT:
            return True
        if action.role not in roles.HARMLESS:
            return False
    written = _REDIRECTED_TO.findall(action.text or "") if action.edits_files else []
    return any(map(is_notes_file, [*action.possible_paths(), *written]))


def _what_it_brought(outcome: Outcome) -> str:
    """A new call that went well may have had an effect, even if it says only "ok"."""
    if not outcome.is_known:
        return outcome.action.key
    if outcome.failed or outcome.action.role in roles.HARMLESS:
        return outcome.digest
    return digest_text(outcome.action.key + outcome.digest)
