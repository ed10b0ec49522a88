"""The hosts, for the commands. Each is a folder with these modules:

- `profile.py`: its `PROFILE`, the `folder()` of its settings, and if it has command hooks, `has_own_hooks()`:
  whether the user's settings run ours, so that a project's would see each call a second time;
- `phrases.py`: its `PHRASES`, for conversations that do not name their host;
- `live.py`: `handle(event, store)`, which `process.py` calls with each payload;
- `transcripts`: its `READERS`, any `DATABASE_READERS`, and the `places()` where it keeps transcripts;
- `install`: its `INSTALLER`.

Each of the last two is a module, or a package where one file is not enough. A fork of another host has only `live`
and `install`.
"""

from __future__ import annotations

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from types import ModuleType

    from loopbreak.core.profile import Profile
    from loopbreak.hooks.phrases import Phrases
    from loopbreak.installers.base import Installer
    from loopbreak.transcripts.reader import DatabaseReader, Reader

_ORIGINALS = (
    "claude-code",
    "openclaw",
    "codex",
    "gemini",
    "opencode",
    "copilot",
)
HOSTS = (*_ORIGINALS, "kilo")


def profiles() -> dict[str, Profile]:
    return {host: _part(host, "profile").PROFILE for host in _ORIGINALS}


def phrases() -> list[Phrases]:
    return [_part(host, "phrases").PHRASES for host in _ORIGINALS]


def installer(host: str) -> Installer:
    found: Installer = _part(host, "install").INSTALLER
    return found


def installers() -> dict[str, Installer]:
    return {host: installer(host) for host in HOSTS}


def has_own_hooks(host: str) -> bool:
    if host not in _ORIGINALS:
        return False
    profile = _part(host, "profile")
    return hasattr(profile, "has_own_hooks") and bool(profile.has_own_hooks())


def readers() -> list[type[Reader]]:
    return [reader for host in _ORIGINALS for reader in _part(host, "transcripts").READERS]


def database_readers() -> list[type[DatabaseReader]]:
    return [reader for host in _ORIGINALS for reader in getattr(_part(host, "transcripts"), "DATABASE_READERS", ())]


def host_of(reader: type[Reader]) -> str | None:
    return next((host for host in _ORIGINALS if reader.__module__.startswith(f"{_package(host)}.")), None)


def transcript_places() -> list[tuple[Path, str]]:
    """Each folder where a host keeps transcripts, with a pattern for them."""
    return [place for host in _ORIGINALS for place in _part(host, "transcripts").places()]


def watchable(command: tuple[str, ...]) -> tuple[str, ...]:
    """The command, with what a host needs in order to do its work in the processes that the command starts."""
    words: tuple[str, ...] = _part("opencode", "service").without_service(command)
    return words


def _part(host: str, name: str) -> ModuleType:
    return import_module(f"{_package(host)}.{name}")


def _package(host: str) -> str:
    return f"loopbreak.hosts.{host.replace('-', '_')}"
