"""The theory, and how each step updates the state that the detectors share.

A loop is a run of calls that bring no news, so the history answers three questions about a call: was its result news,
has anything changed since it last ran, and is the agent waiting?

**News.** Each agent has an entry for each different call that it has made, and the entry keeps the digests of that
call's recent results. A result that the entry has not seen is news; any other is old. After a compaction, the agent may
read again what it has lost. That holds only if it had news since the compaction before, or a loop that fills the
context would be excused for ever.

**Change.** A change is anything that could make a call end differently. We cannot see into tools, so a call that may
write and brings news is a change, whichever agent made it and even if it failed. The same call with an old result is
not, or two failing commands would excuse each other. If it succeeded, it is counted apart, as an old write. Successful
edits are counted apart too. Whatever we could not see is a change: an interrupted call, a person's answer, a step that
a fault made us miss. A look-up, which is named like a read, is a change only if it succeeded.

Nothing is ever marked as out of date. The history and each agent only count: changes, edits, news, seconds waited. An
entry keeps a copy of those counters from when its call ended, and whatever differs now has happened since.

**Streaks.** Equal failures form a streak until something changes, because only a change can cure a failure. Equal
successes form a streak until the agent gets news from any call, because an agent that is learning things may well look
at something again. Old results in a row, of any calls, are the agent's old steps.

**Waiting.** An agent that waits expects another result from the same call, although it has changed nothing. A call is
waiting if the agent has slept since it last ran, if it blocked for long, or if its result said that something was under
way. An idle minute, or another call that blocked for long, is a pause: there may be a person or a schedule behind it.
The time that the model itself takes is neither.

**Input.** A key press or a click may do something else each time, so its equal results prove nothing, unless they show
the whole page. Then the agent's page is part of its state, and the input is predictable on the page where it was last
given.

**Bookkeeping**, such as a list of things to do, has entries and streaks of its own, and moves none of the counters.
"""

from __future__ import annotations

from loopbreak.core import seen
from loopbreak.core.moment import AfterCall
from loopbreak.core.reading import errors, reports, roles
from loopbreak.core.reading.data import file_name
from loopbreak.core.reading.fingerprints import DIGEST_LENGTH, digest_path
from loopbreak.core.records import remember
from loopbreak.core.state import (
    MAX_ENTRIES,
    MAX_FILES,
    Agent,
    Entry,
    History,
    OldSteps,
    Streak,
    WholeOutput,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import AtCall
    from loopbreak.core.reading.actions import Action
    from loopbreak.core.reading.outcomes import Outcome

# The tries of a call that has some reason to end differently, but is not waiting.
PATIENT_TRIES = 30
_RESULTS_KEPT = 16 * DIGEST_LENGTH
_WAITS_ITSELF_SECONDS = 10
_PAUSES_OTHERS_SECONDS = 30
_LONGEST_MODEL_SECONDS = 600
_WHOLE_OUTPUTS_KEPT = 32
_LEAST_WAIT = 0.001
_UNFAMILIAR = seen.Familiarity()


def note_compaction(agent: Agent) -> None:
    agent.compactions += agent.has_news_since_compaction
    agent.has_news_since_compaction = False
    agent.active = None  # Compacting takes a while, and that is no wait for anything.


def note_wait(agent: Agent, seconds: float) -> None:
    agent.waited += seconds


def note_missed_step(history: History) -> None:
    history.changes += 1


def note_unseen_change(history: History, agent: Agent) -> None:
    history.changes += 1
    history.outside_news += 1
    _note_news(agent)


def note_automatic_prompt(history: History, agent: Agent, now: float, long_wait: float) -> None:
    """It clears nothing, but a stopped agent may try again. After a pause it is a schedule, so streaks start over."""
    agent.stopped, agent.refused_messages = False, 0
    if agent.alert and agent.alert.text.startswith("stop"):
        agent.old_steps = None
    if agent.active is not None and now - agent.active >= long_wait:
        history.changes += 1
        _note_news(agent)
    agent.awaits_model = True


def note_reply(agent: Agent, now: float) -> None:
    if agent.awaits_model and agent.active is not None and now - agent.active <= _LONGEST_MODEL_SECONDS:
        agent.active = now
    agent.awaits_model = False


def note_uncounted_call(agent: Agent) -> None:
    agent.calls += 1


def note_job_started(history: History) -> None:
    history.jobs += 1


def note_job_ended(history: History) -> None:
    history.outside_news += 1
    history.old_writes += history.jobs_may_write
    history.jobs = max(history.jobs - 1, 0)
    history.jobs_may_write = history.jobs_may_write and history.jobs > 0


def note_call(history: History, agent: Agent, action: Action, began: float, long_wait: float) -> None:
    history.calls += 1
    agent.calls += 1
    if history.began is None:
        history.began = began
    if action.batch is None or action.batch != agent.batch:
        agent.batch = action.batch
        agent.message += 1
    if action.role == roles.BOOKKEEPING:
        history.bookkeeping_calls += 1
        return
    if agent.active is not None and began - agent.active >= long_wait:
        agent.pauses += 1
    agent.active, agent.awaits_model = began, False


def key_of(agent: Agent, action: Action) -> str:
    """`make | tail -40` is `make | tail -20` again, if that cut nothing off."""
    window = action.command and action.command.window
    whole = agent.whole_outputs.get(action.key_without_window) if window else None
    return whole.key if window and whole and window.lines > whole.lines else action.key


def note_unknown_result(call: AtCall, outcome: Outcome) -> AfterCall:
    """A call whose result we never saw counts neither way, but it may have done its work."""
    history, in_background = call.history, not outcome.result.interrupted
    may_write = call.action.role not in roles.HARMLESS
    call.agent.active, call.agent.awaits_model = call.now, True
    history.jobs += in_background
    if may_write:
        history.changes += 1
        history.wrote_at = call.now
        history.jobs_may_write = history.jobs_may_write or in_background
    return AfterCall(call, call.entry or Entry(), outcome, _UNFAMILIAR, is_news=True, is_change=may_write)


def note_result(call: AtCall, outcome: Outcome, overtaken: bool, took: float) -> AfterCall:
    """`overtaken` says that a change came while the call ran, so that a failure of it proves nothing."""
    history, agent, action = call.history, call.agent, call.action
    entry = call.entry or Entry()
    is_cured = entry.failed and not outcome.failed
    is_notice = outcome.result.unchanged and entry.result and not entry.failed
    result = entry.result if is_notice else outcome.digest
    is_unseen, is_equal = result not in entry.known_results, result == entry.result
    is_news = is_unseen or (call.since.forgotten and not outcome.failed)
    if is_equal:
        _note_equal_result(call, entry, outcome, is_news)
    else:
        _note_other_result(call, entry, outcome, is_unseen)
    if overtaken and outcome.failed and (call.since.changed or not is_equal):
        entry.streak = Streak(began=call.now, hasty_tries=0, tries_since_wait=0)
    else:
        entry.streak.add(call.call_id, call.message)
    entry.role, entry.moved, entry.was_refused = _role_shown(outcome, is_equal), outcome.has_moved, False
    agent.awaits_model = True
    if action.role == roles.BOOKKEEPING:
        _note_ended(call, entry)
        return AfterCall(call, entry, outcome, _UNFAMILIAR, is_news, is_change=False)
    _note_where_it_is(call, entry, outcome)
    is_under_way = _note_waiting(call, entry, outcome, is_news, took)
    is_change = _note_effects(call, outcome, is_news, is_under_way)
    if is_news:
        _note_news(agent, is_progress=not outcome.failed)
        agent.has_news_since_compaction = agent.has_news_since_compaction or is_unseen
    else:
        _note_old_result(call, entry, is_equal)
    agent.active = call.now
    agent.pauses += took >= _PAUSES_OTHERS_SECONDS
    history.results += 1
    agent.results += 1
    _note_ended(call, entry)
    # After the counters are copied, so that the time that it slept or polled counts for its own next try too.
    agent.waited += action.sleep
    if is_under_way and action.role == roles.POLL:
        agent.waited += max(took, _LEAST_WAIT)
    familiar = seen.compare(history, agent, call.key, call.call_id, outcome, is_change)
    return AfterCall(call, entry, outcome, familiar, is_news, is_change, is_cured)


def note_old_step(call: AtCall) -> OldSteps:
    """For a call that gave an old result, or was refused because it would have."""
    old = call.agent.old_steps = call.agent.old_steps or OldSteps(only_call=call.key)
    old.add(call.call_id, call.message)
    if old.only_call != call.key:
        old.only_call = None
    return old


def _note_ended(call: AtCall, entry: Entry) -> None:
    entry.ended, entry.counters = call.now, call.history.counters(call.agent)
    remember(call.agent.entries, call.key, entry, MAX_ENTRIES)


def _note_news(agent: Agent, is_progress: bool = True) -> None:
    """A model that only finds new ways to fail between its refusals is still stuck."""
    agent.news += 1
    agent.old_steps = None
    if is_progress:
        agent.refused_messages = 0


def _note_equal_result(call: AtCall, entry: Entry, outcome: Outcome, is_news: bool) -> None:
    entry.equal_results += 1
    # Read only now, as most errors never repeat, and every class is granted a second try.
    if entry.failed and not entry.error_class:
        entry.error_class, entry.denied = outcome.error_class(), outcome.is_denial()
    # A change earns a call that was refused one more try, and not all its retries again.
    if is_news or (ends_streak(call, entry) and not (entry.failed and call.is_still_stuck)):
        entry.streak = Streak(began=call.now)
        return
    streak = entry.streak
    streak.hasty_tries = 1 if call.is_excused else streak.hasty_tries + 1
    has_waited = call.since.wait is not None or (call.since.paused and not entry.failed)
    streak.tries_since_wait = 1 if has_waited else streak.tries_since_wait + 1


def ends_streak(call: AtCall, entry: Entry) -> bool:
    """Whether what has happened since the call last ran makes its earlier tries count for nothing."""
    if entry.failed:
        return call.since.changed
    if entry.role == roles.BOOKKEEPING:
        return entry.counters.results != call.history.results  # It may well come between any two calls.
    return entry.counters.news != call.agent.news or call.since.forgotten or entry.moved


def _note_other_result(call: AtCall, entry: Entry, outcome: Outcome, is_unseen: bool) -> None:
    if entry.result and not call.since.changed and not (outcome.failed and entry.failed):
        entry.variations += 1
    entry.result, entry.failed, entry.error_class = outcome.digest, outcome.failed, None
    entry.equal_results, entry.streak = 1, Streak()
    entry.streak.began = call.now
    if is_unseen:
        entry.known_results = entry.known_results[-_RESULTS_KEPT:] + outcome.digest


def _note_old_result(call: AtCall, entry: Entry, is_equal: bool) -> None:
    agent, action, old = call.agent, call.action, call.agent.old_steps
    if call.is_waiting or entry.waits or entry.moved:
        return
    # After a new edit it is sound to build and check once more, and to find all as it was.
    if call.since.edited and action.role != roles.EDIT:
        if action.role not in roles.HARMLESS and not entry.failed:
            agent.old_steps = None
        return
    is_alone = old is None or old.only_call == call.key
    if is_alone and entry.role == roles.PASSING_TEST and entry.streak.count <= PATIENT_TRIES:
        return  # It may be run again and again, to show that a flaky test is cured.
    if entry.variations and (call.since.stateful or not is_equal):
        # A die is no loop. But among reads that stay the same, a result that wavers is no news either.
        if old and old.follows_read and old.only_call != call.key:
            note_old_step(call)
        else:
            agent.news += 1
            agent.old_steps = None
    elif not call.since.stateful:
        note_old_step(call).follows_read = action.role == roles.READ


def _role_shown(outcome: Outcome, is_equal: bool) -> str:
    action = outcome.action
    if outcome.page:
        return roles.SCREEN
    is_rerun = is_equal and action.command and action.role == roles.WRITE and not outcome.failed
    return roles.PASSING_TEST if is_rerun and reports.tests_pass(outcome.text) else action.role


def _note_where_it_is(call: AtCall, entry: Entry, outcome: Outcome) -> None:
    """The agent's folder and page, and how much of a command's output it was shown."""
    agent, action = call.agent, call.action
    if action.place is not None:
        agent.place = digest_path(action.place)
    if outcome.page:
        entry.page_before, agent.page = agent.page, outcome.page
    if action.key_without_window and outcome.is_cut:
        agent.whole_outputs.pop(action.key_without_window, None)
    elif action.key_without_window:
        whole = WholeOutput(call.key, outcome.line_count)
        remember(agent.whole_outputs, action.key_without_window, whole, _WHOLE_OUTPUTS_KEPT)


def _note_waiting(call: AtCall, entry: Entry, outcome: Outcome, is_news: bool, took: float) -> bool:
    """Gives whether the result says that something is under way."""
    history, action = call.history, call.action
    if action.role == roles.POLL:
        finished = outcome.says_finished()
        is_under_way = not finished and not outcome.failed
        if finished and is_news:
            history.jobs = max(history.jobs - 1, 0)
    else:
        # Read only for a repeat, as most calls have none. The second equal result is too early for any rule to act.
        is_under_way = entry.equal_results > 1 and outcome.says_under_way()
    may_wait = action.role != roles.SEND and not action.does_nothing
    blocked = took >= _WAITS_ITSELF_SECONDS and outcome.error_class() in (None, errors.TRANSIENT)
    entry.waits = may_wait and (is_under_way or blocked)
    if action.command and action.command.background:
        history.jobs += 1
    return is_under_way


def _note_effects(call: AtCall, outcome: Outcome, is_news: bool, is_under_way: bool) -> bool:
    """Gives whether the call was a change."""
    history, agent, action, failed = call.history, call.agent, call.action, outcome.failed
    if outcome.result.denied:
        return False
    is_change = outcome.has_moved or bool(action.command and action.command.restores and not failed)
    if action.role in roles.HARMLESS or (action.role == roles.LOOKUP and failed):
        # A job that has ended has done its work, whatever that was.
        job_ended = action.role == roles.POLL and is_news and not is_under_way
        is_change = is_change or job_ended or (not failed and _reads_awaited_file(call, is_news))
    elif action.role == roles.EDIT and failed:
        if action.path:
            name = digest_path(file_name(action.path))
            remember(agent.unread, name, is_news or agent.unread.get(name, True), MAX_FILES)
    else:
        is_change = is_change or is_news
        history.wrote_at = call.now
        if action.role == roles.EDIT:
            history.edits += 1
        elif not (is_news or failed or action.role == roles.LOOKUP):
            history.old_writes += 1
        if is_news and action.edits_files:
            history.new_edits += 1
    history.changes += is_change
    return is_change


def _reads_awaited_file(call: AtCall, is_news: bool) -> bool:
    """Hosts refuse to edit a file that the agent has not read, so reading it is the cure for such a failure."""
    unread = call.agent.unread
    for path in call.action.possible_paths() if unread else ():
        name = digest_path(file_name(path))
        if name in unread and (unread[name] or is_news):
            unread[name] = False
            return True
    return False
