"""Whether text is plainly an error, and whether trying again could help."""

from __future__ import annotations

from loopbreak.core.lazy import any_of, pattern

DETERMINISTIC = "deterministic"
UNKNOWN = "unknown"
TRANSIENT = "transient"

# The cause of an error is at its start or its end, and looking no further keeps the time constant.
_EDGE = 1500
_OPENING = 300

_OPENS_AS_ERROR = any_of(
    r"(?i:(?:error|fatal|failure|exception)\b[\"']?\s?[:!\[](?!\s?(?:null|false|none|0|\"\"|\[\])))",  # Error: no
    r"(?i:error (?:executing|calling|running|while|reading|editing|fetching))",  # Error calling tool
    r"(?i:an error occurred|failed to |unable to )",  # Failed to connect
    r"[\w.]{0,60}[a-z](?:Error|Exception)[:(]|Traceback \(most recent",  # KeyError: 'id'
    r"(?:HTTP )?[45]\d\d [A-Z][a-z]",  # 404 Not Found
    r"(?:The )?(?:[Ff]ile|[Pp]ath|Directory) \S{1,200} (?:not found|does not)",  # File a.py not found
    r"Invalid [`a-z]|Permission denied|Usage: |npm (?:error|ERR!)",  # Invalid argument
    before=r"\W{0,6}",
)
# bash: nope: command not found
_PROGRAM_COMPLAINS = pattern(
    r"[\w./-]{1,60}: (?!\d)[^\n]{0,240}"
    r"(?:No such file or directory|not found|Permission denied|syntax error|No module named|\*\*\* )"
)
_ENDS_AS_ERROR = any_of(
    r"[\w.]{0,80}[a-z](?:Error|Exception)(?::|$)",  # ValueError: bad date
    r"FAILED[ (]",  # FAILED (errors=1)
    r"=* ?[1-9]\d{0,5} (?:failed|errors?)\b",  # == 2 failed, 5 passed
    before=r"(?m)^",
)
# The rest are in lower case.
_TRANSIENT = any_of(
    r"rate.?limit(?:ed|.?error|.?exceeded| reached|s? ?[:.]|$)|too many requests",  # rate limit reached
    r"overloaded|try again (?:later|in)|(?:temporarily|service) unavailable|temporary failure",  # try again later
    r"bad gateway|gateway time-?out",  # bad gateway
    r"(?:http[/\d.]{0,4}|status|code|error|returned|response)[ _a-z]{0,6}[\"':= ]{1,4}e?(?:429|50[234])\b",  # code: 503
    r"\A\W{0,3}(?:429|50[234])(?:\Z|[: ](?!passed|failed|tests|errors))",  # 503: down
    r"timed out|\b(?:read|connect|api)?timeout(?:error|exception|expired)\b",  # readtimeouterror
    r"(?:^|[:\"] ?)timeout\b(?![=:\"'(])",  # error: timeout
    r"(?:request|connection|read|i/o|lock wait) timeout|timeout (?:of |after|exceeded|while)|deadline exceeded",
    r"\be(?:connrefused|connreset|timedout|ai_again|notfound|hostunreach|netunreach)\b",  # econnreset
    r"connection ?(?:refused|reset|closed|aborted|error)|(?:failed to|could not|couldn't|cannot|can't) connect",
    r"network (?:error|is unreachable)|could not resolve host|socket hang up|fetch failed|empty reply from server",
    r"could not get lock|database is locked",  # e: could not get lock /var/lib/dpkg/lock
    r"\tpending\t|not (?:yet )?ready|still (?:running|in progress|starting)",  # the server is not ready
    before=r"(?m)",
)
_DETERMINISTIC = any_of(
    r"not found|no such |does ?n[o']t exist",  # no such file
    r"missing|required|invalid|validation|type ?error|unexpected",  # missing parameter
    r"unknown (?:tool|function|parameter|argument)|not a valid tool",  # unknown tool
    r"permission|denied|not allowed|forbidden|unauthori[sz]ed",  # access denied
)
_INCURABLE = any_of(
    r"unauthori[sz]ed|unauthenticated|authentication (?:failed|required|error)|not logged in",  # 401 unauthorized
    r"bad credentials|permission denied \(publickey|invalid (?:api.?key|token|credentials)",  # invalid api key
    r"(?:token|session|credentials|key) (?:has |have |is )?(?:expired|revoked)",  # the token has expired
    r"command not found|no such tool|unknown tool|tool \S{1,80} not found",  # jq: command not found
)
# Statuses that mean "no connection" or "too slow", which `curl -s` and `timeout` give without a word.
_TRANSIENT_STATUSES = {"curl": (6, 7, 28, 35, 52, 56), "wget": (4,), "pg_isready": (1, 2), "nc": (1,), "ping": (1,)}
_TIMED_OUT = 124


def looks_like_error(text: str, from_program: bool) -> bool:
    """For a result with no flag. A file that is merely shown may end in anything, so only a program's end counts."""
    if _OPENS_AS_ERROR.match(text) or _PROGRAM_COMPLAINS.match(text):
        return True
    return from_program and bool(_ENDS_AS_ERROR.search(text[-_OPENING:]))


def classify(text: str, status: int | None, programs: list[str], certain: bool) -> str:
    """`certain` says that an error with no transient sign will recur: a failed edit or a non-zero exit."""
    edges = _edges(text)
    silent = status == _TIMED_OUT or any(status in _TRANSIENT_STATUSES.get(program, ()) for program in programs)
    if silent or _TRANSIENT.search(edges):
        return TRANSIENT
    return DETERMINISTIC if certain or _DETERMINISTIC.search(edges) else UNKNOWN


def is_incurable(text: str) -> bool:
    """Whether no choice of arguments can cure it."""
    return bool(_INCURABLE.search(_edges(text)))


def _edges(text: str) -> str:
    return (text if len(text) <= 2 * _EDGE else f"{text[:_EDGE]}\n{text[-_EDGE:]}").lower()
