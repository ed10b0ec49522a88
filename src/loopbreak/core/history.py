"""The only writer of the state that the rules share.

A loop is a run of calls that bring no news, so the history answers three questions about a call: was its result news,
has anything changed since it last ran, and is the agent waiting?

**News.** Each agent has an entry for each different call that it has made, and the entry keeps the digests of that
call's recent results. A result that the entry has not seen is news; any other is old. A compaction takes results out of
the model's context, so afterwards each successful call may give its result once more as news. That holds only if the
agent had news since the compaction before, or a loop that fills the context would be excused for ever.

**Change.** A change is anything that could make a call end differently. We cannot see into tools, so a call that may
write and brings news is a change, whichever agent made it and even if it failed. The same call with an old result is
not, or two failing commands would excuse each other. It is counted apart, as an old write, and earns a failing call one
more try. Successful edits are counted apart too. Whatever we could not see is a change: an interrupted call, a person's
answer, a step that a fault made us miss.

Nothing is ever marked as out of date. The history and each agent only count: changes, edits, news, seconds waited. An
entry keeps a copy of those counters from when its call ended, and whatever differs now has happened since.

**Streaks.** Equal failures form a streak until something changes, because only a change can cure a failure. Equal
successes form a streak until the agent gets news from any call, because an agent that is learning things may well look
at something again.

**Waiting.** An agent that waits expects another result from the same call, although it has changed nothing. Sleeps,
polls that block, and long idle gaps add to its seconds waited. A call is waiting if those have grown since it last ran,
if its last result said that something was under way, or if it reads while a background job runs. Its streak still
grows, but the streak also counts the tries since the last such excuse, and the rules go by that.

**Input.** A key press or a click may do something else each time, so its equal results prove nothing, unless they show
the whole page. Then the agent's page is part of its state, and the input is predictable on the page where it was last
given.

**Bookkeeping**, such as a list of things to do, has entries and streaks of its own, and moves none of the counters.

Rules read all of this and write only their own notes.
"""

from __future__ import annotations

from loopbreak.core.moment import Aftermath
from loopbreak.core.reading import reports, roles
from loopbreak.core.reading.fingerprints import DIGEST_LENGTH, digest_text
from loopbreak.core.reading.labels import file_name
from loopbreak.core.records import remember
from loopbreak.core.state import (
    MAIN_AGENT,
    MAX_AGE,
    MAX_AGENTS,
    MAX_CALL_IDS,
    MAX_ENTRIES,
    MAX_FILES,
    Agent,
    Entry,
    History,
    Settled,
    Streak,
    Ticket,
    WholeOutput,
    cite,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Moment
    from loopbreak.core.reading.actions import Action
    from loopbreak.core.reading.outcomes import Outcome
    from loopbreak.core.state import Alert

_PRUNE_EVERY = 600
_IDLE_SECONDS = 600
_RESULTS_KEPT = 16 * DIGEST_LENGTH
# A call that takes this long to say "still running" is doing the waiting itself.
_BLOCKING_SECONDS = 10
_WHOLE_OUTPUTS_KEPT = 32
_LEAST_WAIT = 0.001


def agent_named(history: History, name: str | None) -> Agent:
    agents, name = history.agents, name or MAIN_AGENT
    if name not in agents:
        if len(agents) >= MAX_AGENTS:
            del agents[_easiest_to_spare(agents)]
        agents[name] = Agent()
    return agents[name]


def _easiest_to_spare(agents: dict[str, Agent]) -> str:
    """An idle subagent, or else the newest. To drop the oldest of agents that take turns would drop them all."""
    active = {name: agent.active or 0 for name, agent in agents.items() if name != MAIN_AGENT}
    idlest = min(active, key=active.__getitem__)
    return idlest if max(active.values()) - active[idlest] > _IDLE_SECONDS else next(reversed(active))


def forget(history: History, agent: str | None) -> None:
    """One subagent, or the whole turn."""
    if agent is None:
        fresh = History(conversation=history.conversation)
        vars(history).clear()
        vars(history).update(vars(fresh))
    else:
        history.agents.pop(agent, None)


def forget_the_old(history: History, now: float) -> None:
    if now - history.pruned <= _PRUNE_EVERY:
        return
    history.pruned = now
    for name, agent in list(history.agents.items()):
        if agent.active is not None and now - agent.active > MAX_AGE:
            del history.agents[name]
        agent.entries = {key: entry for key, entry in agent.entries.items() if now - entry.ended <= MAX_AGE}


def note_compaction(agent: Agent) -> None:
    agent.compactions += agent.has_news_since_compaction
    agent.has_news_since_compaction = False
    agent.active = None  # Compacting takes a while, and that is no wait for anything.


def note_wait(agent: Agent, seconds: float) -> None:
    agent.waited += seconds


def note_gap(history: History) -> None:
    """The store has missed steps. One may have been a person's prompt, which forgets the turn."""
    forget(history, None)


def note_missed_step(history: History) -> None:
    history.changes += 1


def note_unseen_change(history: History, agent: Agent) -> None:
    history.changes += 1
    history.outside_news += 1
    _note_news(agent)


def note_automatic_prompt(history: History, agent: Agent, now: float, long_wait: float) -> None:
    """It clears nothing, but a stopped agent may try again. After a pause it is a schedule, so streaks start over."""
    agent.stopped, agent.refused_messages = False, 0
    if agent.active is not None and now - agent.active >= long_wait:
        history.changes += 1
        _note_news(agent)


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
        agent.waited += began - agent.active
    _note_activity(agent, began)


def open_ticket(moment: Moment) -> None:
    history, action, tickets = moment.history, moment.action, moment.agent.tickets
    earlier = tickets.get(action.ticket_key)
    ticket = Ticket(
        call_id=moment.call_id,
        key=action.key,
        message=moment.message,
        began=moment.now,
        results=history.results,
        alterations=history.alterations,
        may_write=action.role not in roles.HARMLESS,
        file_before=moment.file_before,
        copies=earlier.copies + 1 if earlier else 1,
    )
    remember(tickets, action.ticket_key, ticket, MAX_CALL_IDS)


def close_ticket(agent: Agent, action: Action) -> Ticket | None:
    ticket = agent.tickets.pop(action.ticket_key, None)
    if ticket and ticket.copies > 1:
        agent.tickets[action.ticket_key] = ticket.but(copies=ticket.copies - 1)
    return ticket


def settle(agent: Agent, action: Action, refused: bool) -> None:
    if action.id is not None:
        remember(agent.settled, action.ticket_key, Settled(action.batch, refused), MAX_CALL_IDS)


def note_unknown_result(moment: Moment, in_background: bool) -> None:
    """A call whose result we never saw counts neither way, but it may have done its work."""
    history = moment.history
    _note_activity(moment.agent, moment.now)
    history.jobs += in_background
    if moment.action.role not in roles.HARMLESS:
        history.changes += 1
        history.wrote_at = moment.now
        history.jobs_may_write = history.jobs_may_write or in_background


def note_result(moment: Moment, outcome: Outcome, overtaken: bool, took: float) -> Aftermath:
    """`overtaken` says that a change came while the call ran, so that a failure of it proves nothing."""
    history, agent, action = moment.history, moment.agent, moment.action
    entry = moment.entry or Entry()
    if outcome.result.unchanged and entry.result and not entry.failed:
        outcome.digest = entry.result
    is_unseen, is_equal = outcome.digest not in entry.known_results, outcome.digest == entry.result
    is_news = is_unseen or (moment.since.forgotten and not outcome.failed)
    after = Aftermath(**vars(moment))
    after.entry, after.outcome, after.is_news, after.is_equal = entry, outcome, is_news, is_equal
    if is_equal:
        _note_equal_result(after)
    else:
        _note_other_result(after, is_unseen)
    if overtaken and outcome.failed and (moment.since.changed or not is_equal):
        entry.streak = entry.streak.but(tries=0, tries_without_excuse=0, tries_without_long_wait=0)
    entry.streak.evidence = cite(entry.streak.evidence if entry.streak.tries > 1 else (), moment.call_id)
    entry.role = _role_shown(after)
    if action.role == roles.BOOKKEEPING:
        _note_ended(after)
        return after
    if outcome.page:
        entry.page_before, agent.page = agent.page, outcome.page
    _note_window(agent, outcome)
    if is_news:
        _note_news(agent)
        agent.has_news_since_compaction = agent.has_news_since_compaction or is_unseen
    _note_what_is_under_way(after)
    _note_effects(after)
    _note_activity(agent, moment.now)
    history.results += 1
    agent.results += 1
    _note_ended(after)
    entry.blocked = entry.under_way and took >= _BLOCKING_SECONDS
    # After the counters are copied, so that the time that it slept or blocked counts for its own next try too.
    agent.waited += action.sleep + (max(took, _LEAST_WAIT) if entry.under_way and action.role == roles.POLL else 0)
    return after


def recognise(agent: Agent, action: Action) -> None:
    """`make | tail -40` is `make | tail -20` again, if that cut nothing off."""
    window = action.command and action.command.window
    whole = agent.whole_outputs.get(action.key_without_window) if window else None
    if window and whole and window.lines > whole.lines:
        action.key = whole.key


def note_outside_edit(streak: Streak, file: str) -> None:
    streak.outside_edits = (*streak.outside_edits, file)


def note_reminder(moment: Moment) -> None:
    moment.agent.reminded_in_message = moment.message


def note_refusal(moment: Moment) -> None:
    agent = moment.agent
    if agent.refused_in_message != moment.message:
        agent.refused_in_message = moment.message
        agent.refused_messages += 1


def note_stop(agent: Agent, stays_stopped: bool) -> None:
    agent.refused_messages, agent.stopped = 0, stays_stopped


def set_alert(agent: Agent, alert: Alert | None) -> None:
    agent.alert = alert


def _note_ended(after: Aftermath) -> None:
    entry = after.entry
    entry.ended, entry.message, entry.counters = after.now, after.message, after.history.counters(after.agent)
    remember(after.agent.entries, after.action.key, entry, MAX_ENTRIES)


def _role_shown(after: Aftermath) -> str:
    action, outcome = after.action, after.outcome
    if outcome.page:
        return roles.SCREEN
    is_rerun = after.is_equal and action.command and action.role == roles.WRITE and not outcome.failed
    return roles.PASSING_TEST if is_rerun and reports.tests_pass(outcome.text) else action.role


def _note_window(agent: Agent, outcome: Outcome) -> None:
    action = outcome.action
    if not action.key_without_window:
        return
    if outcome.is_cut:
        agent.whole_outputs.pop(action.key_without_window, None)
    else:
        whole = WholeOutput(action.key, outcome.line_count)
        remember(agent.whole_outputs, action.key_without_window, whole, _WHOLE_OUTPUTS_KEPT)


def _note_activity(agent: Agent, now: float) -> None:
    if agent.active is None or now > agent.active:
        agent.active = now


def _note_news(agent: Agent) -> None:
    agent.news += 1
    agent.refused_messages = 0


def _note_equal_result(after: Aftermath) -> None:
    entry, streak = after.entry, after.entry.streak
    entry.equal_results += 1
    # Read only now, as most errors never repeat, and every class is granted a second try.
    if entry.failed and not entry.error_class:
        entry.error_class, entry.denied = after.outcome.error_class(), after.outcome.is_denial()
    had_news = after.is_news or entry.counters.news != after.agent.news
    if after.action.role == roles.BOOKKEEPING:
        had_news = entry.counters.results != after.history.results  # It may well come between any two calls.
    if after.since.changed if entry.failed else had_news:
        entry.streak = Streak(began=after.now)
        return
    streak.tries += 1
    streak.tries_without_excuse = 1 if after.excused else streak.tries_without_excuse + 1
    streak.tries_without_long_wait = 1 if after.waits_long and not entry.failed else streak.tries_without_long_wait + 1


def _note_other_result(after: Aftermath, is_unseen: bool) -> None:
    entry, outcome = after.entry, after.outcome
    if entry.result and not after.since.changed and not (outcome.failed and entry.failed):
        entry.varies = True
    entry.result, entry.failed, entry.error_class = outcome.digest, outcome.failed, None
    entry.equal_results, entry.streak = 1, Streak(began=after.now)
    if is_unseen:
        entry.known_results = entry.known_results[-_RESULTS_KEPT:] + outcome.digest


def _note_what_is_under_way(after: Aftermath) -> None:
    history, entry, action, outcome = after.history, after.entry, after.action, after.outcome
    if action.role == roles.POLL:
        finished = outcome.says_finished()
        entry.under_way = not finished and not outcome.failed
        if finished and after.is_news:
            history.jobs = max(history.jobs - 1, 0)
    elif entry.equal_results == 2:
        # Read only now, as most calls never repeat. The second equal result is too early for any rule to act.
        entry.under_way = outcome.says_under_way()
    elif not after.is_equal:
        entry.under_way = False
    if entry.under_way and after.since.wait is None:
        after.since = after.since.but(wait=0.0)
    if action.command and action.command.background:
        history.jobs += 1


def _note_effects(after: Aftermath) -> None:
    history, agent, action, failed = after.history, after.agent, after.action, after.outcome.failed
    if action.place is not None:
        agent.place = digest_text(action.place)
    if after.outcome.result.denied:
        return
    if action.role in roles.HARMLESS:
        # A job that has ended has done its work, whatever that was.
        job_ended = action.role == roles.POLL and after.is_news and not after.entry.under_way
        after.is_change = job_ended or (bool(agent.unread) and not failed and _reads_awaited_file(after))
    elif action.role == roles.EDIT and failed:
        if action.path:
            name = digest_text(file_name(action.path))
            remember(agent.unread, name, after.is_news or agent.unread.get(name, True), MAX_FILES)
    else:
        after.is_change = after.is_news
        history.wrote_at = after.now
        if action.role == roles.EDIT:
            history.edits += 1
        elif not after.is_news:
            history.old_writes += 1
        if after.is_news and action.edits_files:
            history.new_edits += 1
    if action.command and action.command.restores and not failed:
        after.is_change = True
    history.changes += after.is_change


def _reads_awaited_file(after: Aftermath) -> bool:
    """Hosts refuse to edit a file that the agent has not read, so reading it is the cure for such a failure."""
    unread = after.agent.unread
    for name in (digest_text(file_name(path)) for path in after.action.possible_paths()):
        if name in unread and (unread[name] or after.is_news):
            unread[name] = False
            return True
    return False
