"""What the output of a test run, a build or a check says of how it went, by signs that such programs share."""

from __future__ import annotations

from loopbreak.core.lazy import any_of, at_word_start, pattern

# The verdict is at the end, and looking no further keeps the time constant.
_END = 2000
_LAST_WORDS = 400
_SOME = r"(?<![\d.])[1-9]\d{0,5}"

_COUNTS_FAILURES = any_of(
    rf"{_SOME} (?:\w{{1,12}} )?(?:failed|failing|failures?|errors?|fail)\b",  # 2 tests failed
    rf"\b(?:fail|failed|failures|errors)[:=]? {{0,6}}{_SOME}\b(?![.:]\d)",  # Failures: 2, or # fail 2
    before="(?i)",
)
# Some runners print their summary before the details of each failure: 2 failing
_SUMMARY = pattern(rf"\n {{0,4}}{_SOME} (?:failing|failed)\n")
_DETAILS = 64 * 1024
_TELLS_FAILURE = any_of(
    r"^\W{0,8}(?:FAIL(?:ED|URE)?|not ok|✗|✖|×)(?:\s|:|$)",  # --- FAIL: TestTotal
    r"(?i:\b(?:build|tests?|compilation|command|task) (?:result: )?(?:failed|failure))",  # BUILD FAILED
    r"(?i:(?:^\W{0,3}|: |\) ?)(?:fatal )?(?:error|fatal|panic)(?: ?\[?[a-z]{1,4}\d{1,5}\]?)?[:\]])",  # a.c:3: error:
    r"^\W{0,4}(?:E +)?[\w.]{0,80}[a-z](?:Error|Exception)(?::|$| \[)|^Traceback \(most",  # KeyError: 'id'
    r"^\s{1,12}at [^\n]{1,300}:\d{1,6}:\d{1,6}\)?\s{0,8}\Z",  # a stack trace that ends the output
    r"^(?i:result): FAIL",  # Result: FAIL
    r"^npm (?:error|ERR!)|: \*\*\* ",  # make: *** [all] Error 2
    r"(?:No such file or directory|command not found|Permission denied|Segmentation fault)\W{0,3}\Z",
    before="(?m)",
)
_TESTS_PASS = any_of(
    rf"{_SOME} (?:\w{{1,12}} )?(?:passed|passing)\b|\b(?:pass|passed):? {{1,6}}{_SOME}\b",  # 12 passed
    r"\b0 (?:failed|failures)|(?i:\btests? pass(?:ed)?\b)|^(?:PASS\b|ok\s\s|Ran \d.*\n\nOK)",  # ok  shop/cart
    before="(?m)",
)
_FAULTS = r"(?:\w+ )?(?:issues?|errors?|problems?|warnings?|failures?|changes)\b"
_TELLS_SUCCESS = any_of(
    at_word_start(r"pass(?:ed|ing|es)?\b", r"ok\b", r"succe\w", r"done\b", r"clean\b", r"built\b", r"compiled\b"),
    at_word_start(r"completed?\b", r"finished\b", r"valid\b", r"ready\b", f"no {_FAULTS}", f"0 {_FAULTS}"),  # 0 errors
    r"up.to.date|unchanged|formatted|saved|written|wrote|generated|started|nothing to|✓|✔|✅",  # 3 files unchanged
)
# error: pathspec 'nope' did not match
_GIT_COMPLAINS = pattern(r"fatal: |error: (?:pathspec|Your local changes|you need to resolve|cannot pull)")
_ECHOED_STATUS = pattern(r"(?m)^(?:[^\d\n]{0,30}[\s:=])?(\d{1,3})\W{0,8}\Z")  # exit code: 1


def tells_failure(text: str) -> bool:
    """For a program whose exit status a pipe or another command has hidden."""
    end = text[-_END:]
    if _COUNTS_FAILURES.search(end[-_LAST_WORDS:]):
        return True
    return bool(_TELLS_FAILURE.search(end) or _SUMMARY.search(text[-_DETAILS:])) and not tests_pass(end)


def counts_failures(text: str) -> bool:
    return bool(_COUNTS_FAILURES.search(text[-_END:]) or _SUMMARY.search(text[-_DETAILS:]))


def blames(text: str, program: str) -> bool:
    """Whether the output ends in this program's own complaint."""
    if program == "git":
        return bool(_GIT_COMPLAINS.match(text))
    return text[-_LAST_WORDS:].rpartition("\n")[2].startswith(f"{program}: ")


def tests_pass(text: str) -> bool:
    return bool(_TESTS_PASS.search(text[-_LAST_WORDS:])) and not counts_failures(text)


def tells_success(text: str) -> bool:
    """A check that says nothing has found nothing."""
    return not text or (bool(_TELLS_SUCCESS.search(text[-_LAST_WORDS:].lower())) and not tells_failure(text))


def echoed_status(text: str) -> int | None:
    """What a closing `echo $?` printed."""
    found = _ECHOED_STATUS.search(text[-_LAST_WORDS:])
    return int(found[1]) if found else None


def closing_list(text: str) -> str | None:
    """The failures that a run lists at its end and its last line. None if it lists none.

    When tests run in random order, `tail` shows other details each time, but this list in full.
    """
    *lines, last = text[-_END:].splitlines() or [""]
    listed = [line for line in lines if line.startswith(("FAILED ", "ERROR "))]
    is_whole = len(listed) > 1 and lines[-len(listed) :] == listed
    return "\n".join([*listed, last]) if is_whole else None
