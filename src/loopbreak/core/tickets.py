"""Makes each call count once, however a host tells of it: twice, in parallel with others, or only by its result.

A call that is let through gets a ticket, which its result closes. Its id is then settled, as is that of a refused call.
"""

from __future__ import annotations

from loopbreak.core.reading import roles
from loopbreak.core.records import remember
from loopbreak.core.state import MAX_CALL_IDS, Settled, Ticket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import AtCall
    from loopbreak.core.reading.actions import Action
    from loopbreak.core.state import Agent, Entry


def name_of(action: Action, key: str) -> str:
    """Equal calls without ids share one ticket."""
    return key if action.id is None else f"#{action.id}"


def open_ticket(call: AtCall) -> None:
    history, action, tickets = call.history, call.action, call.agent.tickets
    name, ticket = name_of(action, action.key), Ticket()
    ticket.call_id, ticket.key = call.call_id, call.key
    ticket.message, ticket.began = call.message, call.now
    ticket.results, ticket.alterations = history.results, history.alterations
    ticket.may_write, ticket.file_before = action.role not in roles.HARMLESS, call.file_before
    if action.id is None and name in tickets:
        ticket.copies = tickets[name].copies + 1
    remember(tickets, name, ticket, MAX_CALL_IDS)


def close_ticket(agent: Agent, name: str) -> Ticket | None:
    ticket = agent.tickets.pop(name, None)
    if ticket and ticket.copies > 1:
        agent.tickets[name] = ticket.but(copies=ticket.copies - 1)
    return ticket


def is_running(agent: Agent, action: Action) -> bool:
    return name_of(action, action.key) in agent.tickets


def settle(agent: Agent, action: Action, refused: bool) -> None:
    if action.id is not None:
        record = Settled()
        record.batch, record.refused, record.key = action.batch, refused, action.key
        remember(agent.settled, name_of(action, action.key), record, MAX_CALL_IDS)


def settled(agent: Agent, action: Action) -> Settled | None:
    """Some models number their calls afresh in each message, so an id from another message is another call."""
    earlier = agent.settled.get(name_of(action, action.key))
    if earlier and None not in (earlier.batch, action.batch) and earlier.batch != action.batch:
        return None
    return earlier


def is_offered_again(earlier: Settled, action: Action) -> bool:
    """Whether a call that comes before us under a settled id is that same call, and needs no new verdict."""
    if earlier.key not in (None, action.key):
        return False
    # A host that asks again may well run it again, which the user's limits must not miss.
    return earlier.refused or not action.has_limit


def unsettle(agent: Agent, action: Action) -> None:
    agent.settled.pop(name_of(action, action.key), None)


def may_be_getting_fixed(call: AtCall, entry: Entry) -> bool:
    """Whether another call that may write has begun since this one last ran, and we have yet to see its result."""
    return any(
        ticket.may_write and ticket.results >= entry.counters.results and ticket.key != call.key
        for agent in call.history.agents.values()
        for ticket in agent.tickets.values()
    )
