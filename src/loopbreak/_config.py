"""The configuration, and the files that it comes from."""

from __future__ import annotations

import json
import os
import sys

from loopbreak._paths import project_config_file, user_config_file
from loopbreak.core.settings import ConfigError, Settings, merged, validate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MODE_VARIABLE = "LOOPBREAK_MODE"


class Config:
    """Takes the keys of `loopbreak.toml` as keywords. A bad setting raises `ValueError`, which names it."""

    def __init__(self, **settings: Any) -> None:
        self._settings = Settings(settings)

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> Config:
        """The project's file over the user's, or else the file at `path` alone; and `LOOPBREAK_MODE` over either."""
        if path is None:
            return cls(**combined(layers(os.getcwd())))
        file = os.fspath(path)
        return cls(**combined([(file, read_file(file, trusted=True)), *_environment()]))

    @property
    def mode(self) -> str:
        return self._settings.mode

    def __repr__(self) -> str:
        return f"Config(mode={self.mode!r}, ...)"


def settings_of(config: Config) -> Settings:
    return config._settings


def layers(cwd: str) -> list[tuple[str, dict[str, Any]]]:
    """Each source that exists, by name, with its settings. Later ones win."""
    user, project = user_config_file(), project_config_file(cwd)
    files = [file for file in dict.fromkeys((user, project)) if file and os.path.exists(file)]
    return [*((file, read_file(file, trusted=file == user)) for file in files), *_environment()]


def combined(sources: list[tuple[str, dict[str, Any]]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for _, settings in sources:
        values = merged(values, settings)
    return values


def read_file(file: str, trusted: bool) -> dict[str, Any]:
    return checked(parse(read_text(file), file), file, trusted)


def read_text(file: str) -> str:
    """The file as editors save it: UTF-8 with or without a mark, or PowerShell's UTF-16."""
    try:
        with open(file, "rb") as stream:
            data = stream.read()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{file}: not UTF-8 text; save it as UTF-8") from None


def parse(text: str, file: str) -> dict[str, Any]:
    loads = _toml_parser(file)
    try:
        return loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file}: not valid TOML: {error}") from None


def checked(settings: dict[str, Any], source: str, trusted: bool) -> dict[str, Any]:
    if "notify" in settings and not trusted:
        raise ConfigError(f"{source}: notify runs a command, so only your own file may set it: {user_config_file()}")
    try:
        validate(settings)
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from None
    return settings


def flattened(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted keys, such as `retries.unknown`."""
    flat = {}
    for key, value in table.items():
        flat.update(flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def _environment() -> list[tuple[str, dict[str, Any]]]:
    mode = os.environ.get(MODE_VARIABLE)
    return [(MODE_VARIABLE, checked({"mode": mode}, MODE_VARIABLE, trusted=True))] if mode else []


def _toml_parser(file: str) -> Callable[[str], dict[str, Any]]:
    if sys.version_info >= (3, 11):
        import tomllib

        return tomllib.loads
    import site

    # Hooks start without the site folders, to start fast.
    sys.path += [folder for folder in (site.getusersitepackages(), *site.getsitepackages()) if folder not in sys.path]
    try:
        import tomli
    except ImportError:
        remedy = f"install Python 3.11 or newer, or run: {sys.executable} -m pip install --user tomli"
        raise ConfigError(f"{file}: this Python cannot read TOML; {remedy}") from None
    loads: Callable[[str], dict[str, Any]] = tomli.loads
    return loads
