"""`loopbreak config` and `loopbreak allow`."""

import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import click
import tomlkit
from tomlkit.exceptions import TOMLKitError

from loopbreak import _config_edits
from loopbreak._config import layers, parse, read_text
from loopbreak._paths import project_config_file, user_config_file
from loopbreak.cli._terminal import as_click_errors, plain, say
from loopbreak.core.reading import roles
from loopbreak.core.settings import DEFAULTS, LISTS_THAT_ADD_UP, ConfigError, validate

_TAKES_EFFECT = "Agents read it at your next prompt."


@click.command(context_settings={"ignore_unknown_options": True})  # so that -1 is a value
@click.argument("key", required=False)
@click.argument("value", required=False)
@click.option("--user", is_flag=True, help="Change your own file, for every project, instead of this project's.")
@click.option("--unset", is_flag=True, help="Take KEY out of the file.")
def config(key: str | None, value: str | None, user: bool, unset: bool) -> None:
    """Show the settings in force and their sources, or set one.

    \b
      loopbreak config                      all of them
      loopbreak config retries              one, or one table
      loopbreak config retries.unknown 3    set one in the project's loopbreak.toml
    """
    if unset and (key is None or value is not None):
        raise click.UsageError("--unset takes a KEY and no VALUE")
    if user and value is None and not unset:
        raise click.UsageError("--user goes with KEY VALUE, or with --unset KEY")
    with as_click_errors():
        # A key that is unknown can still be taken out.
        default: Any = None if key is None or unset else _default(key)
        if key is None or (value is None and not unset):
            _show(key)
            return
        file = user_config_file() if user else project_config_file(os.getcwd())
        if file is None:
            raise ConfigError("HOME is not set, so you have no file of your own")
        if value is None:
            _unset(file, key)
        elif isinstance(default, dict) or key == "tools":
            remedy = "use `loopbreak allow`, or edit the file" if key == "tools" else f"set {key}.{next(iter(default))}"
            raise ConfigError(f"{key} is more than one setting; for example, {remedy}")
        else:
            _set(file, key, _typed(key, value, default))


@click.command()
@click.argument("pattern")
@click.option("--why", required=True, help="What makes these calls healthy, for whoever reads the file next.")
def allow(pattern: str, why: str) -> None:
    """Record a false alarm in the project's loopbreak.toml.

    Calls that match PATTERN are never refused. It is a tool, or a tool and its command or file, and * stands for
    anything: 'Bash(gh run view *)', 'mcp__ci__*'.
    """
    entry = {"match": pattern, "role": roles.ALLOWED, "why": why}
    with as_click_errors():
        try:
            validate({"tools": [entry]})
        except ConfigError as error:
            raise click.UsageError(str(error).replace("tools[0].match", "PATTERN").replace("tools[0].", "--")) from None
        file = project_config_file(os.getcwd())
        tools = _document(file).get("tools")
        if isinstance(tools, tomlkit.items.Array):
            # Written as `tools = [...]`, which `[[tools]]` cannot extend.
            added = not any(_allows(tool, pattern) for tool in tools)
            if added:
                _edit(file, lambda document: document["tools"].append(_item(entry)))
        else:
            added = _config_edits.allow(file, pattern, why)
    say(f"{pattern} is now allowed in {file}. {_TAKES_EFFECT}" if added else f"{file} already allows {pattern}.")


def _allows(tool: object, pattern: str) -> bool:
    return isinstance(tool, dict) and (tool.get("match"), tool.get("role")) == (pattern, roles.ALLOWED)


def _show(key: str | None) -> None:
    rows = _in_force(key)
    if key is None:
        for name, file in _files().items():
            say(plain(f"{name} file: {file}{'' if os.path.exists(file) else ' (none yet)'}", "dim"))
    width = max(len(source) for _, _, source in rows)
    for name, value, source in rows:
        shown = f"{name} is not set" if value is None else f"{name} = {_item(value).as_string()}"
        say(plain(source.ljust(width + 2), "dim" if source == "default" else "bold green"), shown)


def _in_force(key: str | None) -> list[tuple[str, Any, str]]:
    """Each key at or under `key`, its value and its source. A list that adds up has a row for each item."""
    names = {file: name for name, file in _files().items()}
    found: dict[str, list[tuple[Any, str]]] = {}
    for source, settings in [("default", DEFAULTS), *layers(os.getcwd())]:
        source = names.get(source, source)
        for name, value in _flattened(settings):
            if name in LISTS_THAT_ADD_UP:
                found.setdefault(name, []).extend(([item], source) for item in value)
            else:
                found[name] = [(value, source)]
    return [
        (name, value, source)
        for name, values in found.items()
        if key is None or f"{name}.".startswith(f"{key}.")
        for value, source in values or [([], "default")]
    ]


def _files() -> dict[str, str]:
    files = {"user": user_config_file(), "project": project_config_file(os.getcwd())}
    return {name: file for name, file in files.items() if file}


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _default(key: str) -> Any:
    value: Any = DEFAULTS
    for part in key.split("."):
        if not isinstance(value, dict) or part not in value:
            choices = f"; the keys there are {', '.join(value)}" if isinstance(value, dict) else ""
            raise ConfigError(f"{key} is an unknown key{choices}")
        value = value[part]
    return value


def _typed(key: str, text: str, default: Any) -> Any:
    """A TOML value, whose quotes and brackets may be left out."""
    spelled = text if key != "reminders" or text.startswith("[") else f"[{text}]"
    try:
        (value,) = tomllib.loads(f"value = {spelled}").values()
    except (ValueError, RecursionError):
        value = text
    if not isinstance(value, str | list) and (isinstance(default, str | list) or key == "notify"):
        value = text
    return [value] if isinstance(default, list) and not isinstance(value, list) else value


def _set(file: str, key: str, value: Any) -> None:
    *tables, name = key.split(".")
    alone = {name: value}
    for table in reversed(tables):
        alone = {table: alone}
    validate(alone)
    if key == "notify" and file != user_config_file():
        raise ConfigError("notify runs a command, so only your own file may set it: add --user")

    def put(table: Any) -> None:
        for at, part in enumerate(tables):
            if part not in table:
                inline = isinstance(table, tomlkit.items.InlineTable)
                table[part] = tomlkit.inline_table() if inline else tomlkit.table(at < len(tables) - 1)
            table = table[part]
            if not isinstance(table, dict):
                raise ConfigError(f"{file}: {part} must be a table")
        table[name] = _item(value)

    _edit(file, put)
    say(f"Set {key} = {_item(value).as_string()} in {file}. {_TAKES_EFFECT}")
    _, _, source = _in_force(key)[-1]
    if _files().get(source) != file and key not in LISTS_THAT_ADD_UP:
        say(plain(f"But {_files().get(source, source)} overrules it here.", "yellow"))


def _unset(file: str, key: str) -> None:
    *tables, name = key.split(".")

    def holder(table: Any) -> Any:
        for part in tables:
            table = table[part] if isinstance(table.get(part), dict) else {}
        return table

    if name not in holder(_document(file)):
        say(f"{file} does not set {key}.")
        return
    _edit(file, lambda document: holder(document).pop(name))
    say(f"Took {key} out of {file}. {_TAKES_EFFECT}")


def _text(file: str) -> str:
    return read_text(file) if os.path.exists(file) else ""


def _document(file: str) -> tomlkit.TOMLDocument:
    """Its values are not checked, so that a wrong one can be mended from here."""
    try:
        return tomlkit.parse(_text(file).replace("\r\n", "\n"))
    except (TOMLKitError, RecursionError) as error:
        raise ConfigError(f"{file}: not valid TOML: {error}") from None


def _edit(file: str, change: Callable[[Any], object]) -> None:
    document = _document(file)
    change(document)
    text = document.as_string().replace("\n", _config_edits.line_ending(_text(file)))
    parse(text, f"{file} was left as it is", trusted=file == user_config_file())
    _config_edits.save(file, text, document.unwrap())


def _item(value: Any) -> tomlkit.items.Item:
    """On one line, tables too."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_item, value))
        return array
    item: tomlkit.items.Item = tomlkit.item(value)
    return item
