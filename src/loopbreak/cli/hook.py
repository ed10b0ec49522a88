"""`loopbreak hook`: what a project's hooks run, as they cannot know where a teammate has installed loopbreak."""

import sys

import click

from loopbreak.hosts import entry, registry
from loopbreak.hosts.faults import or_no_opinion


@click.command()
@click.argument("host", type=click.Choice(registry.HOSTS), metavar="HOST")
@click.option("--serve", is_flag=True, help="Answer each line until the input ends.")
def hook(host: str, serve: bool) -> None:
    """Answer a payload of HOST. `install --project` writes this into a project's settings."""
    if registry.installer(host).has_own_hooks():
        or_no_opinion(sys.stdin.buffer.read)  # Those hooks get this payload too, and it must count once.
    else:
        entry.main(host, *["serve"] * serve)
