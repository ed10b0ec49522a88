"""What a result says of the thing that was asked about: that it is under way, finished, or not there."""

from __future__ import annotations

from loopbreak.core.lazy import any_of, at_word_start, pattern

_TERSE = 48
_BRIEF = 400
_LONGEST_STATUS = 4000
_EDGE = 300

_UNDER_WAY = (
    r"(?:pending|running|in.progress|queued|processing|starting|waiting|building|deploying|provisioning|creating"
    r"|initiali[sz]ing|not.ready)\b"
)
# Apart, each begins with a fixed text, and they take a fifth of the time that one pattern would.
_STATUSES_UNDER_WAY = (
    pattern(rf"stat(?:us|e)\W{{1,8}}{_UNDER_WAY}"),  # "status": "queued"
    pattern(rf"phase\W{{1,8}}{_UNDER_WAY}"),
    pattern(rf"\t{_UNDER_WAY}"),
    pattern(rf"  (?=[a-z])(?:container|pod)?{_UNDER_WAY}  "),  # web-1   ContainerCreating   0
)
_NOT_DONE = pattern(r"(?:done|ready|completed?|finished)\W{1,4}false")  # "done": false
# the job is still running
_SAYS = pattern(rf"\b(?:is|are|still|currently) (?:being )?{_UNDER_WAY}|in.progress|not (?:yet )?(?:ready|finished)")
# pending
_MENTIONS = pattern(rf"(?<![a-z_]){_UNDER_WAY}(?! \d)|not (?:yet|finished)")
_FINISHED = any_of(
    r"(?:status|state)\W{1,8}(?:completed?|done|finished|exited|failed|killed|stopped|succeeded)\b",  # status: done
    r"exit.?code\W{1,4}\d|exited with",  # exit code: 0
    r"(?:process|command|task|job) (?:has )?(?:already )?(?:finished|completed|exited)",  # the job has finished
)
# No matches found
_NO_MATCH = pattern(r"(?:\((?:no output|empty)\)|No (?:matches|files|results) found[^\n]{0,200})\Z")
_THINGS = r"(?:\w{1,20} ){0,2}(?:results?|match|records?|items?|files?|rows?|entries|output|found|data)"
_IS_ZERO = r"\w{0,10}\W{1,4}0\b"
_NOTHING_FOUND = any_of(
    at_word_start(f"no {_THINGS}", f"0 {_THINGS}"),  # 0 rows
    r"\[\]|not found|nothing|did not match|found 0",  # []
    rf"total{_IS_ZERO}|count{_IS_ZERO}",  # "total_count": 0
)
# sent, message id m1
_RECEIPT = pattern(
    r"(?i)\b(?:sent|delivered|queued|posted|paid|charged|refunded|created|accepted|ok|done|id|ref|succe)|#"
)


def is_receipt(text: str) -> bool:
    """Whether it only acknowledges a call, and is no answer to it."""
    return len(text.split()) < 3 or bool(_RECEIPT.search(text))


def is_under_way(text: str, from_file: bool) -> bool:
    """The shorter the answer, the less it takes: a long one, or a source file, may use such words for anything."""
    if from_file and len(text) > _BRIEF:
        return False
    text = text[:_LONGEST_STATUS].lower()
    if len(text) > _BRIEF:
        return _has_status_under_way(text)
    return bool(_has_status_under_way(text) or (_MENTIONS if len(text) <= _TERSE else _SAYS).search(text))


def is_failure_under_way(text: str) -> bool:
    """An error may say "not running" for good, so a bare word is not enough."""
    text = text[:_LONGEST_STATUS].lower()
    return bool(_has_status_under_way(text) or (len(text) <= _BRIEF and _SAYS.search(text)))


def is_finished(text: str) -> bool:
    text = (text if len(text) < 2 * _EDGE else f"{text[:_EDGE]}\n{text[-_EDGE:]}").lower()
    return bool(_FINISHED.search(text) and not _has_status_under_way(text))


def _has_status_under_way(text: str) -> bool:
    return any(sign.search(text) for sign in _STATUSES_UNDER_WAY) or ("false" in text and bool(_NOT_DONE.search(text)))


def is_no_match(text: str) -> bool:
    return bool(_NO_MATCH.match(text))


def is_nothing_found(text: str) -> bool:
    return len(text) <= _BRIEF and bool(_NOTHING_FOUND.search(text.lower()))
