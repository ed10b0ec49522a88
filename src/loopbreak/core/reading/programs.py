"""What we know of common command-line programs."""

from __future__ import annotations

from loopbreak.core.lazy import pattern
from loopbreak.core.reading import roles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


INERT = names(": true echo printf")
PRINTERS = names("cat echo printf sed awk")
SEARCHES = names("grep egrep fgrep rg ag ack pgrep")
SHELL_STATE = names("cd pushd popd export unset source .")
PRELUDES = SHELL_STATE | names("sleep set echo for")
READ_ONLY = (
    INERT
    | SEARCHES
    | names(
        "[ [[ test false for sleep wait cat head tail less more nl tac wc ls tree pwd stat file du df diff cmp comm "
        "cut tr uniq column rev jq od hexdump strings basename dirname realpath readlink which whereis type whoami "
        "id uname printenv ps free uptime nproc lsof ss netstat dig nslookup ping seq md5sum sha1sum sha256sum "
        "shasum nm objdump readelf ldd zcat man nvidia-smi journalctl pg_isready"
    )
)

# Words that only introduce the real program.
_WRAPPERS = names("sudo env time nohup nice timeout xargs exec stdbuf if then else elif while until do done fi ! { }")
# Read-only unless their arguments hold this.
_WRITING_FLAGS = {
    "sed": pattern(r" -[Ern]{0,3}[if]| --in-place"),  # sed -Ei
    "awk": pattern(r" -[if]|system\(|> ?\""),  # awk '{print > "out"}'
    "sort": pattern(r" -o| --output"),  # sort -o list list
    "xxd": pattern(r" -r"),  # xxd -r dump
    "date": pattern(r" -s| --set"),  # date -s 10:00
}
_READING_SUBCOMMANDS = {
    "git": names("status diff log show blame grep ls-files ls-tree rev-parse rev-list describe shortlog cat-file"),
    "docker": names("ps logs images inspect"),
    "kubectl": names("get describe logs top"),
    "systemctl": names("status is-active"),
    "pip": names("list show freeze"),
    "pip3": names("list show freeze"),
    "npm": names("ls list view outdated"),
    "tmux": names("capture-pane ls list-sessions"),
}
_GH_READS = names("view list status checks diff watch")
_FIND_WRITES = names("-delete -fprint -fprintf -fls -ok")
_CURL_WRITES = ("--data", "--form", "--json", "--output", "--remote-name", "--request", "--upload", "--cookie-jar")
_EDITORS = names("sed perl patch tee apply_patch")
_TREE_MOVES = names("checkout switch stash reset restore")
_MAILERS = names("mail mailx sendmail")


def unwrapped(words: list[str]) -> list[str]:
    """The step without leading variables, wrappers and their options, its program cut down to the file's name."""
    for index, word in enumerate(words):
        if word in _WRAPPERS or "=" in word or (index and word[0] in "-0123456789"):
            continue
        return [word.strip("'\"").rpartition("/")[2] or word, *words[index + 1 :]]
    return []


def subcommand(words: list[str]) -> str:
    takes_value = False
    for word in words[1:]:
        if not takes_value and word[0] != "-":
            return word
        takes_value = word in ("-C", "-c", "-n", "--prefix")
    return ""


def role_of(words: list[str]) -> str:
    program = words[0]
    if program in READ_ONLY:
        return roles.READ
    if program in _READING_SUBCOMMANDS and subcommand(words) in _READING_SUBCOMMANDS[program]:
        return roles.READ
    if program in _WRITING_FLAGS:
        return roles.WRITE if _WRITING_FLAGS[program].search(" ".join(words)) else roles.READ
    special = _SPECIAL.get(program)
    return special(words) if special else roles.SEND if program in _MAILERS else roles.WRITE


def edits_files(words: list[str]) -> bool:
    return words[0] in _EDITORS or words[:2] == ["git", "apply"]


def moves_working_tree(words: list[str]) -> bool:
    return words[0] == "git" and subcommand(words) in _TREE_MOVES and words[-1] not in ("list", "show")


def _find(words: list[str]) -> str:
    runs = {words[at + 1] for at, word in enumerate(words[:-1]) if word.startswith("-exec")}
    return roles.READ if runs <= READ_ONLY and _FIND_WRITES.isdisjoint(words) else roles.WRITE


def _curl(words: list[str]) -> str:
    short_flags = "".join(word for word in words if word[0] == "-" and word[1:2] != "-")
    writes = any(flag in short_flags for flag in "cdFoOTX") or any(word.startswith(_CURL_WRITES) for word in words)
    return roles.WRITE if writes else roles.READ


def _gh(words: list[str]) -> str:
    verb = words[2] if len(words) > 2 else ""
    return roles.READ if verb in _GH_READS else roles.SEND if verb == "comment" else roles.WRITE


def _keys(words: list[str]) -> str:
    return roles.WRITE if names("send-keys stuff input key click").isdisjoint(words) else roles.INPUT


_SPECIAL: dict[str, Callable[[list[str]], str]] = {
    "find": _find,
    "curl": _curl,
    "gh": _gh,
    "command": lambda words: roles.READ if "-v" in words else roles.WRITE,
    **dict.fromkeys(("tmux", "screen", "adb", "xdotool"), _keys),
}
