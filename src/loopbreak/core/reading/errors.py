"""Whether text is plainly an error, and whether trying again could help."""

from __future__ import annotations

from loopbreak.core.lazy import any_of, pattern
from loopbreak.core.reading import reports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.reading.shell import Command

DETERMINISTIC = "deterministic"
UNKNOWN = "unknown"
TRANSIENT = "transient"

# The cause of an error is at its start or its end, and looking no further keeps the time constant.
_EDGE = 1500
_OPENING = 300
_MESSAGE_LINES = 3

_OPENS_AS_ERROR = any_of(
    # Error: no
    r"(?i:(?:error|fatal|failure|exception|blocked)\b[\"']?\s?[:!\[](?!\s?(?:null|false|none|0|\"\"|\[\])))",
    r"(?i:error (?:executing|calling|running|while|reading|editing|fetching))",  # Error calling tool
    r"(?i:an error occurred|failed to |unable to )",  # Failed to connect
    r"[\w.]{0,60}[a-z](?:Error|Exception)[:(]|Traceback \(most recent",  # KeyError: 'id'
    r"(?:HTTP )?[45]\d\d [A-Z][a-z]",  # 404 Not Found
    r"(?:The )?(?:[Ff]ile|[Pp]ath|Directory) \S{1,200} (?:not found|does not)",  # File a.py not found
    r"Invalid [`a-z]|Permission denied|Usage: |npm (?:error|ERR!)",  # Invalid argument
    before=r"\W{0,6}",
)
# JavaScript's clients, such as the Vercel AI SDK, may send an exception's message with nothing before it.
# Such a message is short, and its first sentence is a complaint.
_SUBJECT = r"(?:[^\s:]{1,200} ){1,7}"  # The arguments provided to the tool
_COMPLAINS = any_of(
    r"(?:could not|couldn't|cannot|can't|unknown|unsupported|missing required) \w",  # Cannot read properties of null
    r"e[a-z]{4,11}: [a-z ]{3,40}, \w+ '",  # ENOENT: no such file or directory, open 'a'
    rf"{_SUBJECT}(?:not found|does not exist|(?:is|are) (?:invalid|out of range|not allowed))(?:[.:,]| for | in |$)",
    rf"{_SUBJECT}(?:invalid arguments|unavailable tool|prevents you from)",  # Model tried to call unavailable tool
    r"(?:\w{1,30} ){0,2}(?:execution|validation|parsing|request|fetch|command) failed\b",  # fetch failed
    r"found multiple matches|no changes to apply",  # An edit that was not made.
    r"(?:\w{1,30}: )?non.2xx status",  # StatusCode: non 2xx status code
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
    # throttlingexception
    r"throttl|rate exceeded|slow ?down|resource.?exhausted|(?:request|concurrency).?limit.?exceeded",
    r"\bunavailable:|(?:code|status)\W{1,4}unavailable|serviceunavailable|please (?:retry|try again)|server is busy",
    r"bad gateway|gateway time-?out|server.?error|internal.?(?:failure|error) ?[):]",  # bad gateway
    # code: 503
    r"(?:http[/\d.]{0,4}|status|code|error|returned",
    r"response)[ _a-z]{0,6}[\"':= ]{1,4}e?(?:408|429|50[0234]|52[0-49])\b",
    r"\A\W{0,3}(?:408|429|50[0234]|52[0-49])(?:\Z|[: ](?!passed|failed|tests|errors))",  # 503: down
    r"timed out|timeout(?:error|exception|expired)\b|\b(?:read|write|connect|pool|socket)timeout\b",  # readtimeouterror
    r"(?:^|[:\"] ?)timeout\b(?![=:\"'(])",  # error: timeout
    r"(?:request|connection|read|i/o|lock wait) timeout|timeout (?:of |after|exceeded|while)|deadline exceeded",
    r"\be(?:connrefused|connreset|timedout|ai_again|notfound|hostunreach|netunreach)\b",  # econnreset
    r"connection ?(?:refused|reset|closed|aborted|error)|(?:failed to|could not|couldn't|cannot|can't) connect",
    r"network (?:error|is unreachable)|could not resolve host|socket hang up",
    r"fetch failed(?! \(40[0-7])|empty reply from server",
    # connecterror
    r"\b(?:connect|read|write|(?:remote)?protocol|proxy|chunkedencoding)error\b|connection attempts failed",
    r"max retries exceeded|disconnected|incomplete ?read|broken pipe|name or service not known|no route to host",
    r"hung up unexpectedly|early eof|rpc failed|handshake (?:timeout|failed)|\be(?:pipe|busy|again|connaborted)\b",
    r"deadlock|could not serialize|too many (?:connections|clients)|system is starting up|gone away|lost connection",
    # index.lock
    r"\.lock'?: file exists|(?:acquir\w+|obtain|waiting for|held by another)[\w ]{0,20}lock|resource busy",
    # e: could not get lock /var/lib/dpkg/lock
    r"could not get lock|(?:database|table) is locked|used by another process",
    r"\tpending\t|not (?:yet )?ready|still (?:running|in progress|starting)",  # the server is not ready
    before=r"(?m)",
)
_DETERMINISTIC = any_of(
    r"not found|no such |does ?n[o']t exist",  # no such file
    r"missing|required|invalid(?!operation)|validation|type ?error|unexpected",  # missing parameter
    r"unknown (?:tool|function|parameter|argument)|not a valid tool|no tool named",  # unknown tool
    r"permission|denied|not allowed|forbidden|unauthori[sz]ed",  # access denied
)
_INCURABLE = any_of(
    r"unauthori[sz]ed|unauthenticated|authentication (?:failed|required|error)|not logged in",  # 401 unauthorized
    r"bad credentials|permission denied \(publickey|invalid (?:api.?key|token|credentials)",  # invalid api key
    r"(?:token|session|credentials|key) (?:has |have |is )?(?:expired|revoked)",  # the token has expired
    r"command not found|no such tool|unknown tool|tool \S{1,80} not found",  # jq: command not found
)
_TURNED_AWAY = any_of(r"\b(?:429|503)\b|rate.?limit|too many requests|throttl|connection ?refused|econnrefused")
_QUOTED = pattern(r"""['"`]([\w./-]{2,120})['"`]""")  # 'orders.total'
_QUOTED_IN = 400
_NOT_THERE = any_of(r"not found|no such |does ?n[o']t exist|cannot find|could not find|no match|404\b(?<!\w404)|enoent")
_HTTP_ERROR = pattern(r"(?:HTTP(?:/[\d.]{1,3})? )?[45]\d\d:? [A-Z][A-Za-z ]{3,40}\.?")  # 404 Not Found
_DENIAL = any_of(
    r"denied|not allowed|not permitted|forbidden|blocked|rejected|declined|approval|policy|unauthori[sz]ed"
)
# A letter of any script but the Latin, in which all our signs are written.
_FOREIGN = pattern(r"[^\W\d_\x00-\u024f]")
_FOREIGN_SHARE = 0.2
# Statuses that mean "no connection" or "too slow", which `curl -s` and `timeout` give without a word.
_TRANSIENT_STATUSES = {"curl": (6, 7, 28, 35, 52, 56), "wget": (4,), "pg_isready": (1, 2), "nc": (1,), "ping": (1,)}
_TIMED_OUT = 124


def looks_like_error(text: str, from_program: bool) -> bool:
    """For a result with no flag. A file that is merely shown may end in anything, so only a program's end counts."""
    if _OPENS_AS_ERROR.match(text) or _PROGRAM_COMPLAINS.match(text):
        return True
    if len(text) <= _EDGE and text.count("\n") <= _MESSAGE_LINES and _COMPLAINS.match(text.lower()):
        return True
    return from_program and bool(_ENDS_AS_ERROR.search(text[-_OPENING:]))


def is_bare_http_error(text: str) -> bool:
    return bool(_HTTP_ERROR.fullmatch(text))


def classify(text: str, status: int | None, command: Command | None, certain: bool) -> str:
    """`certain` says that an error with no transient sign will recur: a failed edit or a non-zero exit."""
    edges, steps = _edges(text), command.steps if command else []
    silent = status == _TIMED_OUT or any(status in _TRANSIENT_STATUSES.get(step.program, ()) for step in steps)
    if silent or _TRANSIENT.search(edges):
        return TRANSIENT
    if _DETERMINISTIC.search(edges) or _INCURABLE.search(edges) or reports.counts_failures(text):
        return DETERMINISTIC
    # Here the error may well pass, and we would not be able to tell from its words.
    if len(_FOREIGN.findall(edges)) > _FOREIGN_SHARE * len(edges) or (command and command.uses_network):
        return TRANSIENT
    return DETERMINISTIC if certain else UNKNOWN


def may_have_taken_effect(text: str) -> bool:
    """Whether the call may have done its work although it failed, as after a timeout or a lost connection."""
    edges = _edges(text)
    return bool(_TRANSIENT.search(edges)) and not _TURNED_AWAY.search(edges)


def quoted_names(text: str) -> list[str]:
    return _QUOTED.findall(text[:_QUOTED_IN])


def is_not_there(text: str) -> bool:
    return bool(_NOT_THERE.search(_edges(text)))


def is_denial(text: str) -> bool:
    return bool(_DENIAL.search(_edges(text)))


def is_incurable(text: str) -> bool:
    """Whether no choice of arguments can cure it."""
    return bool(_INCURABLE.search(_edges(text)))


def _edges(text: str) -> str:
    return (text if len(text) <= 2 * _EDGE else f"{text[:_EDGE]}\n{text[-_EDGE:]}").lower()
