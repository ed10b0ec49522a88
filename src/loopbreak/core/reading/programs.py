"""What we know of common command-line programs."""

from __future__ import annotations

from functools import lru_cache

from loopbreak.core.lazy import pattern
from loopbreak.core.reading import roles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


INERT = names(": true echo printf write-output write-host")
PRINTERS = names("cat echo printf sed awk")
SEARCHES = names("grep egrep fgrep rg ag ack pgrep findstr")
SHELL_STATE = names("cd pushd popd export unset source . set-location")
PRELUDES = SHELL_STATE | names("sleep start-sleep set echo for : true")
READ_ONLY = (
    INERT
    | SEARCHES
    | names(
        "[ [[ test false for sleep wait cat head tail less more nl tac wc ls pwd stat file du df diff cmp comm "
        "cut tr column rev jq od hexdump strings basename dirname realpath readlink which whereis type whoami "
        "id uname printenv ps free uptime nproc lsof ss netstat dig nslookup ping seq md5sum sha1sum sha256sum "
        "shasum nm objdump readelf ldd zcat man nvidia-smi journalctl pg_isready usleep "
        # PowerShell and cmd. Every cmdlet that begins with Get- only reads, too.
        "dir gc gci sls where select-string select-object where-object sort-object measure-object test-path "
        "resolve-path format-list format-table out-string convertfrom-json convertto-json start-sleep tasklist"
    )
)

_NO_OPTIONS = names("")
# Words that only introduce the real program, each with its options that take a value.
_WRAPPERS = {
    **dict.fromkeys(names("time nohup exec stdbuf if then else elif while until do done fi ! { }"), _NO_OPTIONS),
    "sudo": names("-u -g -h -p -C -D -R -T -U --user --group --chdir"),
    "env": names("-u -C --unset --chdir"),
    "nice": names("-n"),
    "timeout": names("-s -k --signal --kill-after"),
    "xargs": names("-I -a -d -E -L -n -P -s"),
}
# A program anywhere else is the project's own, whatever its name.
_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin", "/sbin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin")
# Read-only unless their arguments hold this.
_WRITING_FLAGS = {
    "sed": pattern(r" -[a-zA-Z]{0,6}[iIf]| --in-place| --file|[/;' ]w [\w./]"),  # sed -zi
    "awk": pattern(r" -[if]|system\(|> ?\""),  # awk '{print > "out"}'
    "sort": pattern(r" -[a-zA-Z]{0,6}o| --output"),  # sort -uo list list
    "uniq": pattern(r" [^-\d\s]\S* [^-\s]"),  # uniq in out
    "tree": pattern(r" -o"),  # tree -o map.txt
    "yq": pattern(r" -[a-z]{0,4}i| --in"),  # yq -i .a=1
    "xxd": pattern(r" -r"),  # xxd -r dump
    "date": pattern(r" -s| --set"),  # date -s 10:00
}
_READING_SUBCOMMANDS = {
    "git": names("status diff log show blame grep ls-files ls-tree rev-parse rev-list describe shortlog cat-file"),
    "docker": names("ps logs images inspect info version top stats"),
    "docker-compose": names("ps logs ls images top config"),
    "kubectl": names("get describe logs top"),
    "helm": names("list status history"),
    "systemctl": names("status is-active"),
    "pip": names("list show freeze"),
    "pip3": names("list show freeze"),
    "npm": names("ls list view outdated"),
    "tmux": names("capture-pane ls list-sessions"),
}
# With nothing after them but these words, these subcommands of git only list.
_GIT_LISTS = names("branch tag remote reflog")
_GIT_LIST_WORDS = names("-a -r -v -vv -l --all --list --remotes --verbose --show-current --merged --no-merged")
_GH_READS = names("view list status checks diff watch")
_FIND_WRITES = names("-delete -fprint -fprintf -fls -ok")
_CURL_WRITES = ("--data", "--form", "--json", "--output", "--remote-name", "--request", "--upload", "--cookie-jar")
_EDITORS = names("sed perl patch tee apply_patch set-content add-content out-file")
_TREE_MOVES = names("checkout switch stash reset restore bisect pull rebase merge revert cherry-pick")
_MAILERS = names("mail mailx sendmail")
_NETWORK = names(
    "curl wget http ssh scp sftp rsync nc ping dig nslookup gh glab aws gcloud gsutil az kubectl helm "
    "invoke-webrequest invoke-restmethod iwr irm"
)
_FETCHERS = names("git docker podman npm pnpm yarn bun pip pip3 uv poetry conda cargo go apt apt-get brew gem")
MAY_USE_NETWORK = _NETWORK | _FETCHERS
_FETCHES = names("clone fetch pull push install ci add get download update publish login")
# SELECT name FROM singer
_QUERY = pattern(r"(?i)[\s('\"]{0,20}(?:select|with|show|describe|desc|explain)\s")
_ALTERS = pattern(
    r"(?i)\b(?:insert|update|delete|merge|create|drop|alter|into|call|nextval|setval|analyze)\b|;\s*[a-z]"
)
_LONGEST_QUERY = 20_000


def unwrapped(words: list[str]) -> list[str]:
    """The step without leading variables, wrappers and their options. Its program loses its folder."""
    options, is_value = _NO_OPTIONS, False
    for index, word in enumerate(words):
        if word in _WRAPPERS and not is_value:
            options = _WRAPPERS[word]
        elif not (is_value or "=" in word or (index and word[0] in "-0123456789")):
            return [_program(word), *words[index + 1 :]]
        is_value = word in options
    return []


def subcommand(words: list[str]) -> str:
    return next(iter(operands(words)), "")


def operands(words: list[str]) -> list[str]:
    """The words after the program that are neither options nor their values."""
    takes_value = ("-C", "-c", "-n", "-f", "-p", "--prefix")
    return [word for before, word in zip(words, words[1:]) if word[0] != "-" and before not in takes_value]


def role_of(words: list[str]) -> str:
    program = words[0]
    if program in READ_ONLY or (program.startswith("get-") and program[4:].isalpha()):
        return roles.READ
    if words[:2] == ["docker", "compose"]:
        return role_of(["docker-compose", *words[2:]])
    if program in _READING_SUBCOMMANDS and subcommand(words) in _READING_SUBCOMMANDS[program]:
        return roles.WRITE if any(word.startswith("--output=") for word in words if program == "git") else roles.READ
    if program in _WRITING_FLAGS:
        return roles.WRITE if _WRITING_FLAGS[program].search(" ".join(words)) else roles.READ
    special = _SPECIAL.get(program)
    return special(words) if special else roles.SEND if program in _MAILERS else roles.WRITE


def edits_files(words: list[str]) -> bool:
    return words[0] in _EDITORS or words[:2] == ["git", "apply"]


def moves_working_tree(words: list[str]) -> bool:
    return words[0] == "git" and subcommand(words) in _TREE_MOVES


def uses_network(words: list[str]) -> bool:
    return words[0] in _NETWORK or (words[0] in _FETCHERS and subcommand(words) in _FETCHES)


def is_reading_query(text: str) -> bool:
    return len(text) <= _LONGEST_QUERY and bool(_QUERY.match(text)) and not _ALTERS.search(text)


@lru_cache(maxsize=256)
def _program(word: str) -> str:
    folder, _, name = word.strip("'\"").rpartition("/")
    if "-" in name and name[:1].isupper():
        name = name.lower()  # PowerShell ignores case.
    is_namesake = folder not in _SYSTEM_FOLDERS and (
        name in READ_ONLY or name in _WRITING_FLAGS or name.startswith("get-")
    )
    return f"./{name}" if is_namesake else name or word


def _git(words: list[str]) -> str:
    verb = subcommand(words)
    rest = words[words.index(verb) + 1 :] if verb else []
    only_lists = (verb in _GIT_LISTS and _GIT_LIST_WORDS.issuperset(rest)) or (
        verb in ("stash", "worktree", "config") and rest[:1] in (["list"], ["show"], ["--get"], ["--list"], ["-l"])
    )
    return roles.READ if only_lists else roles.WRITE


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


def _database(words: list[str]) -> str:
    statements = [word for word in words[1:] if " " in word]
    return roles.READ if statements and all(map(is_reading_query, statements)) else roles.WRITE


def _keys(words: list[str]) -> str:
    return roles.WRITE if names("send-keys stuff input key click").isdisjoint(words) else roles.INPUT


_SPECIAL: dict[str, Callable[[list[str]], str]] = {
    "git": _git,
    "find": _find,
    "curl": _curl,
    "gh": _gh,
    "command": lambda words: roles.READ if "-v" in words else roles.WRITE,
    **dict.fromkeys(("psql", "mysql", "mariadb", "sqlite3", "duckdb"), _database),
    **dict.fromkeys(("tmux", "screen", "adb", "xdotool"), _keys),
}
