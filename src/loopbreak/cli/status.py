"""`loopbreak status` and `loopbreak unstick`."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click
from rich.table import Table

from loopbreak.cli._terminal import as_click_errors, plain, say, show_table
from loopbreak.cli.install import INSTALLERS
from loopbreak.core.history import forget, forget_the_old
from loopbreak.core.incidents import UNSTUCK
from loopbreak.core.meter import what_is_stuck
from loopbreak.core.state import MAX_AGE, History
from loopbreak.stores import SQLiteStore

Record = Mapping[str, Any]
_ALL_INCIDENTS = 100_000


@click.command()
@click.option("--json", "as_json", is_flag=True, help='Print {"streaks": [...], "incidents": [...]}.')
@click.option(
    "--limit", type=click.IntRange(0, _ALL_INCIDENTS), default=10, show_default=True, help="Incidents to show."
)
def status(as_json: bool, limit: int) -> None:
    """Show live streaks and recent incidents."""
    with as_click_errors():
        store = SQLiteStore()
        histories = _live_histories(store)
        live, incidents = _streaks(histories), store.incidents(limit=limit)
    if as_json:
        click.echo(json.dumps({"streaks": live, "incidents": incidents}))
        return
    _show_streaks(live)
    for hint in dict.fromkeys(_stuck_out_of_reach(incidents, histories).values()):
        say(hint)
    if incidents:
        _show_incidents(incidents)
    elif limit:
        say("No incidents are on record.")


@click.command()
@click.argument("session", required=False)
def unstick(session: str | None) -> None:
    """Clear one session's history, so refused calls may run again.

    SESSION is as `loopbreak status` shows it, or the start of that or of its id. With none, it is the stuck one.
    """
    with as_click_errors():
        store = SQLiteStore()
        histories = _live_histories(store)
        stuck = list(dict.fromkeys(streak["conversation"] for streak in _streaks(histories)))
        elsewhere = _stuck_out_of_reach(store.incidents(limit=_ALL_INCIDENTS), histories)
        if session is None:
            chosen = stuck
        elif session in histories:
            chosen = [session]
        else:
            chosen = _matching(session, stuck) or _matching(session, histories)
        if len(chosen) > 1:
            raise click.UsageError(f"name one of these sessions: {plain(', '.join(chosen))}")
        if chosen:
            store._update(chosen[0], lambda history: forget(history, None))
            store._resolve(chosen[0], UNSTUCK)
            say(f"Cleared {chosen[0]}: refused calls may run again.")
        elif meant := _matching(session or "", elsewhere):
            raise click.ClickException(elsewhere[meant[0]])
        elif session is None:
            say("Nothing is stuck.")
        else:
            raise click.ClickException(f"no live session matches {session!r}; see: loopbreak status")


def _live_histories(store: SQLiteStore) -> dict[str, History]:
    now = time.time()
    histories = store._histories(now - MAX_AGE)
    for history in histories.values():
        forget_the_old(history, now)
    return histories


def _streaks(histories: dict[str, History]) -> list[Record]:
    return [
        {"conversation": conversation, **stuck.as_dict()}
        for conversation, history in histories.items()
        for stuck in what_is_stuck(history)
    ]


def _stuck_out_of_reach(incidents: Sequence[Record], histories: dict[str, History]) -> dict[str, str]:
    """The stuck sessions of which the store has only the incidents, each with the way to unstick it."""
    hints = {name: host.unstick_hint for name, host in INSTALLERS.items()}
    names = (one["conversation"] for one in incidents if not one["resolution"] and one["last"] > time.time() - MAX_AGE)
    return {name: hint for name in names if name not in histories and (hint := hints.get(name.partition(":")[0]))}


def _matching(start: str, conversations: Iterable[str]) -> list[str]:
    return [name for name in conversations if name.startswith(start) or name.partition(":")[2].startswith(start)]


def _show_streaks(live: list[Record]) -> None:
    for streak in live:
        who = streak["conversation"] + (" (subagent)" if streak["agent"] else "")
        say(plain("stuck", "bold yellow"), f"  {who}  {streak['reason']}")
    say("To clear one: loopbreak unstick [SESSION]" if live else "No live streaks.")


def _show_incidents(incidents: Sequence[Record]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in ("When", "Session", "Step", "What", "Ended by"):
        table.add_column(heading, overflow="fold", no_wrap=heading in ("When", "Session"))
    for incident in incidents:
        host, colon, session_id = incident["conversation"].partition(":")
        cells = (
            time.strftime("%b %d %H:%M", time.localtime(incident["last"])),
            f"{host[:24]}{colon}{session_id[:8]}",
            incident["action"] if incident.get("enforced", True) else f"would {incident['action']}",
            incident.get("reason") or incident["label"],
            incident["resolution"] or "(open)",
        )
        table.add_row(*map(plain, cells))
    say()
    show_table(table)
