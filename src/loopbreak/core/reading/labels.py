"""Short names for calls that are safe to store and show: never a value, a URL's path or a search text."""

from __future__ import annotations

from itertools import takewhile

from loopbreak.core.lazy import pattern
from loopbreak.core.reading.actions import first_text
from loopbreak.core.reading.programs import names, operands
from loopbreak.core.reading.secrets import HIDDEN, hide_secrets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.reading.actions import Action

_WITH_SUBCOMMANDS = names(
    "git gh npm npx pnpm yarn bun deno pip pip3 uv poetry conda cargo go make just mvn gradle gradlew dotnet docker "
    "kubectl helm terraform apt apt-get brew systemctl bundle rails composer swift flutter python python3"
)
_SUBCOMMANDS = names(
    "add apply auth branch build check checkout ci clean clone commit compile compose deploy describe diff exec fetch "
    "fmt format generate get init install issue jest lint list log logs merge mypy pip plan pr ps publish pull push "
    "pytest rebase reset restart restore run show start stash status stop switch sync test tsc typecheck unittest "
    "update upgrade vet vitest bench checks coverage create dev docs down e2e eslint ruff serve up view watch"
)
_PLAIN_NAME = pattern(r"[\w.+:@ \[\]-]{1,80}\Z")  # [id].test.ts
# https://me@example.com:8080/path gives example.com
_HOST = pattern(r"[a-z]{2,10}://(?:[^/?#]{0,600}@)?([\w.-]{1,100})(?::\d{1,5})?(?:[/?#]|\Z)")


def label(action: Action) -> str:
    tool = _plain(action.call.tool) or "a tool"
    if action.command:
        return _command_label(action.command.main_words()) or tool
    detail = None
    url = first_text(action.fields, ("url",))
    if url:
        host = _HOST.match(url)
        detail = host and _plain(host[1])
    elif action.path and "://" not in action.path:
        name = file_name(action.path)
        # An unknown tool's `path` may be a URL's; a name with an extension is a file's.
        detail = _plain(name) if action.known or "." in name else None
    return f"{tool} {detail}" if detail else tool


def _command_label(words: list[str]) -> str | None:
    program = _plain(words[0].removeprefix("./")) if words and " " not in words[0] else None
    if not program or not any(map(str.isalnum, program)):
        return None
    known = takewhile(_SUBCOMMANDS.__contains__, operands(words)[:2] if program in _WITH_SUBCOMMANDS else ())
    return " ".join((program, *known))


def file_name(path: str) -> str:
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


def _plain(name: str) -> str | None:
    return name if _PLAIN_NAME.match(name) and HIDDEN not in hide_secrets(name, len(name) + 8) else None
