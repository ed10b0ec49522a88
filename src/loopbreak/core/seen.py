"""What an agent has seen before, in looser senses than "this call gave this result". All of it is only for reminders.

Each measure compares a step with a sketch of earlier ones, and then adds the step to that sketch.
"""

from __future__ import annotations

from functools import lru_cache

from loopbreak.core.reading import roles, sketches, wording
from loopbreak.core.records import Frozen
from loopbreak.core.state import Stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.reading.outcomes import Outcome
    from loopbreak.core.state import Agent, CallId, History

_LINES_KEPT = 2000
_LEAST_LINES = 5
_MOST_NEW_LINES = 0.05
_PAGES_KEPT = 200
_LAP_LENGTH = 4
_STEPS_KEPT = 80
_IDS_KEPT = 40
_FAULTS_KEPT = 20
_CHANGES_KEPT = 300


class Lap(Frozen):
    """An earlier step differs from this one only in ids and numbers."""

    is_short: bool  # and that is the step just before
    uses_fresh_id: bool  # the call names an id that a recent result brought


class Words(Frozen):
    """Of a step that is prose."""

    follow_same_tool: bool
    are_mostly_old: bool
    are_reworded: bool  # they say in other words what recent steps said


class Familiarity:
    """How a step resembles earlier ones."""

    previous: CallId | None = None  # the step before
    is_same_call: bool = False  # as that one
    lap: Lap | None = None
    words: Words | None = None
    follows_failure: bool = False  # one of the last few steps failed
    follows_bare_input: bool = False  # the step before was input that showed no page
    shows_old_page: bool | None = None  # None if it shows no page
    is_covered: bool = False  # a read of lines that were all shown before
    is_known_fault: bool = False  # some call has failed like this before
    follows_edit: bool = False  # it is the first fault found since an edit
    is_new_work: bool = False  # a change that no agent has made before
    subagent_error: str | None = None  # for a subagent's report: the error at which it last stood


class SeenLines(Stored):
    """Apart from the rest, as it is large and few steps write it."""

    lines: str = ""
    epoch: str = ""  # the counts of edits and compactions when it was begun


class SeenSteps(Stored):
    laps: str = ""
    ids: str = ""
    words: str = ""
    last_call: CallId | None = None
    last_key: str = ""
    last_words: str = ""
    last_lap: str = ""
    last_was_bare_input: bool = False
    steps_since_failure: int = _LAP_LENGTH
    pages: str = ""
    faults: str = ""
    edits_at_fault: int = 0


class SeenWork(Stored):
    """Of all agents together, from the first subagent on."""

    changes: str = ""
    subagent_error: str | None = None  # at which the latest subagent stands


def compare(history: History, agent: Agent, key: str, call: CallId, outcome: Outcome, is_change: bool) -> Familiarity:
    seen, action, familiar = agent.notes_of(SeenSteps), outcome.action, Familiarity()
    familiar.previous, familiar.is_same_call = seen.last_call, seen.last_key == key
    seen.last_call, seen.last_key = call, key
    familiar.follows_failure = seen.steps_since_failure < _LAP_LENGTH
    familiar.follows_bare_input = seen.last_was_bare_input
    familiar.lap = _compare_outlines(seen, outcome)
    if prose := outcome.prose():
        familiar.words = _compare_words(seen, action.call.tool, prose)
    else:
        seen.last_words = ""
    if page := outcome.page or outcome.terminal_screen():
        familiar.shows_old_page = _is_old_page(seen, page)
    if outcome.failed:
        familiar.is_known_fault = _is_known_fault(seen, outcome)
    elif action.role in roles.READING:
        familiar.is_covered = _is_covered(history, agent, outcome)
    if (edits := history.edits + history.new_edits) != seen.edits_at_fault and outcome.finds_fault:
        familiar.follows_edit, seen.edits_at_fault = True, edits
    if action.task is not None:
        familiar.subagent_error = _take_subagent_error(history)
    elif action.call.agent or history.tallies:
        familiar.is_new_work = _is_new_work(history, key, outcome, is_change)
    seen.last_was_bare_input = action.role == roles.INPUT and not outcome.page
    seen.steps_since_failure = 0 if outcome.failed else seen.steps_since_failure + familiar.follows_failure
    return familiar


def _compare_outlines(seen: SeenSteps, outcome: Outcome) -> Lap | None:
    """Most steps resemble no earlier one, so each is read only as far as it takes to tell it from those.

    That is its call first, then the words of its result, and last the numbers that show progress.
    """
    action, previous = outcome.action, seen.last_lap
    outline = _outline_of_name(action.call.tool) + wording.outline(action.gist.encode("utf-8", "surrogatepass"))
    call = sketches.mark(outline)
    if _is_new_step(seen, call):
        return None
    named = wording.ids(action.gist)
    uses_fresh_id = _uses_fresh_id(seen, named, outcome)
    outline += outcome.likeness.outline()
    is_new, follows_unread = _is_new_step(seen, sketches.mark(outline)), previous == call
    if (follows_unread or not is_new) and (progress := outcome.likeness.progress()):
        is_new = _is_new_step(seen, sketches.mark(outline + progress))
    if not is_new:
        return Lap(seen.last_lap == previous, uses_fresh_id)
    # The unread result just before this one is taken to be alike. It counts only if those that follow are.
    return Lap(True, bool(named)) if follows_unread else None


def _is_new_step(seen: SeenSteps, mark: str) -> bool:
    seen.last_lap = mark
    if mark in seen.laps:
        return False
    seen.laps = sketches.extended(seen.laps, mark, _STEPS_KEPT)
    return True


def _uses_fresh_id(seen: SeenSteps, named: list[bytes], outcome: Outcome) -> bool:
    if not named and outcome.action.shows_only_files:
        return False  # An id in a file is the file's.
    uses_one = any(map(seen.ids.__contains__, map(sketches.mark, named)))
    if brought := [token for token in wording.ids_of_result(outcome.text) if token not in named]:
        seen.ids = sketches.extended(seen.ids, sketches.of_pieces(brought), _IDS_KEPT)
    return uses_one


@lru_cache(maxsize=1024)
def _outline_of_name(tool: str) -> bytes:
    return wording.outline(tool.encode("utf-8", "surrogatepass")) + b" "


def _compare_words(seen: SeenSteps, tool: str, prose: str) -> Words:
    words = wording.words(prose)
    new = sketches.unseen(seen.words, words)
    brought_back = len(sketches.unseen(seen.last_words, words)) - len(new)
    (tool_mark,) = sketches.marks([tool])
    follows_same_tool = seen.last_words.startswith(tool_mark)
    seen.words, seen.last_words = wording.extended(seen.words, new), " ".join([tool_mark, *words])
    # A batch fills one sentence with new names. Rewording brings back words from further back than the last step.
    return Words(follows_same_tool, 2 * len(new) <= len(words), brought_back > len(new))


def _is_old_page(seen: SeenSteps, page: str) -> bool:
    mark = sketches.mark(page.encode())
    if mark in seen.pages:
        return True
    seen.pages = sketches.extended(seen.pages, mark, _PAGES_KEPT)
    return False


def _is_covered(history: History, agent: Agent, outcome: Outcome) -> bool:
    lines = outcome.likeness.long_lines()
    if not lines:
        return False
    seen = agent.notes_of(SeenLines)
    epoch = f"{history.edits + history.new_edits} {agent.compactions}"
    if epoch != seen.epoch:
        seen.lines, seen.epoch = "", epoch
    marks = sketches.of_pieces(lines)
    if len(lines) >= _LEAST_LINES and sketches.covers(seen.lines, marks, int(_MOST_NEW_LINES * len(lines))):
        return True
    seen.lines = sketches.extended(seen.lines, marks, _LINES_KEPT)
    return False


def _is_known_fault(seen: SeenSteps, outcome: Outcome) -> bool:
    if not outcome.text:
        return False
    mark = sketches.mark(outcome.digest.encode())
    if mark in seen.faults:
        return True
    seen.faults = sketches.extended(seen.faults, mark, _FAULTS_KEPT)
    return False


def _is_new_work(history: History, key: str, outcome: Outcome, is_change: bool) -> bool:
    """To each new subagent its first build is news, so only a change that no agent has made before is work."""
    action = outcome.action
    seen = history.notes_of(SeenWork)
    if outcome.failed:
        if action.call.agent:
            seen.subagent_error = outcome.digest
        return False
    mark = sketches.mark((key + outcome.digest).encode())
    if not is_change or mark in seen.changes:
        return False
    seen.changes, seen.subagent_error = sketches.extended(seen.changes, mark, _CHANGES_KEPT), None
    return True


def _take_subagent_error(history: History) -> str | None:
    seen = history.notes_of(SeenWork)
    error, seen.subagent_error = seen.subagent_error, None
    return error
