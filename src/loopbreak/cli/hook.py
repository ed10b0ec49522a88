"""`loopbreak hook`: what a project's hooks run, as they cannot know where a teammate has installed loopbreak."""

import click

from loopbreak.hosts import process, registry


@click.command()
@click.argument("host", type=click.Choice(registry.HOSTS), metavar="HOST")
def hook(host: str) -> None:
    """Answer a payload of HOST. `install --project` writes this into a project's settings."""
    process.for_project(host)
