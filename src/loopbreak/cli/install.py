"""`loopbreak install` and `loopbreak uninstall`."""

from collections.abc import Callable

import click

from loopbreak.cli._terminal import explain, plain, say, tagged
from loopbreak.hosts import registry
from loopbreak.installers.base import Installer, InstallError, Plan, project_root

INSTALLERS = registry.installers()
hosts_argument = click.argument("hosts", nargs=-1, type=click.Choice(list(INSTALLERS)), metavar="[HOST]...")
HOST_NAMES = f"The hosts are {', '.join(INSTALLERS)}."
_project_option = click.option("--project", is_flag=True, help="In this project's settings, for its whole team.")
_dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")


@click.command(epilog=HOST_NAMES)
@hosts_argument
@_project_option
@_dry_run_option
def install(hosts: tuple[str, ...], project: bool, dry_run: bool) -> None:
    """Put the guard into your coding agents.

    With no HOST, it is each one found on this machine.
    """
    chosen = named(hosts) or [host for host in INSTALLERS.values() if host.is_present()]
    if not chosen:
        raise click.ClickException(f"found no coding agent; to set one up anyway, name it: {', '.join(INSTALLERS)}")
    chosen = _in_project(chosen, expected=bool(hosts)) if project else chosen
    _carry_out(chosen, lambda host: host.install(), dry_run, idle="Already installed.")
    if not dry_run:
        say("Check it with: loopbreak doctor")


@click.command(epilog=HOST_NAMES)
@hosts_argument
@_project_option
@_dry_run_option
def uninstall(hosts: tuple[str, ...], project: bool, dry_run: bool) -> None:
    """Undo what install did. Your loopbreak.toml and incidents stay.

    With no HOST, it is all of them.
    """
    chosen = named(hosts) or list(INSTALLERS.values())
    chosen = _in_project(chosen, expected=bool(hosts)) if project else chosen
    _carry_out(chosen, lambda host: host.uninstall(), dry_run, idle="Not installed.")


def named(hosts: tuple[str, ...]) -> list[Installer]:
    return [INSTALLERS[name] for name in dict.fromkeys(hosts)]


def _in_project(hosts: list[Installer], expected: bool) -> list[Installer]:
    root = project_root()
    found = {host: host.in_project(root) for host in hosts}
    lacking = [host for host in hosts if found[host] is None]
    complaint = f"no project settings in {root} can hold loopbreak for {', '.join(host.title for host in lacking)}"
    remedy = f"each person runs: loopbreak install {' '.join(host.name for host in lacking)}"
    if lacking and (expected or lacking == hosts):
        raise click.ClickException(f"{complaint}; {remedy}")
    if lacking:
        say(f"Left out, as {complaint}; {remedy}")
    return list(filter(None, found.values()))


def _carry_out(hosts: list[Installer], make_plan: Callable[[Installer], Plan], dry_run: bool, idle: str) -> None:
    """A failure in one host does not hold up the others."""
    failed = False
    for host in hosts:
        say(plain(host.title, "bold"))
        try:
            _follow(make_plan(host), dry_run, idle)
        except (InstallError, OSError) as error:
            tagged("failed", "bold red", explain(error))
            failed = True
    if dry_run:
        say("This was a dry run: nothing was changed.")
    if failed:
        raise SystemExit(1)


def _follow(plan: Plan, dry_run: bool, idle: str) -> None:
    for change in plan.changes:
        if not dry_run:
            change.apply()
        tagged("would" if dry_run else "done", "green", change.summary)
        for detail in change.details:
            tagged("", "", f"  {detail}")
    if not plan.changes and not plan.steps:
        say(f"  {idle}")
    for step in plan.steps:
        tagged("your turn", "bold yellow", step)
    for note in plan.notes:
        tagged("note", "dim", note)
