"""Masks for what differs between two results without meaning anything.

A mask's pattern runs on the output in lower case. Its group, if it has one, is the part that goes. Every repeat is
bounded, so the time is linear.

Most lines hold no noise, and looking for a fixed text is far cheaper than running a pattern. So a mask runs only on the
lines that hold one of its cues, in which 0 stands for any digit.
"""

from __future__ import annotations

from loopbreak.core.lazy import pattern

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

MASK = b"\0"

_TO_SHAPE = bytes.maketrans(b"123456789", b"000000000").lower()
_MANY_LINES = 40
_LONG_TEXT = 1500
_SPARSE_DIGITS = 25  # at most one in so many characters
_REACH = 12  # No cue goes further from its digits.
_BLOCK = 64 * 1024
_FRAME = 400  # A frame shows within so many bytes of the start or the end.
_NUMBER_BEGINS = r"(?:(?<![\w.])|(?<=\\n))"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_AFTER_SECONDS = r"(?:[.,_:]\d{1,9})?(?:z\b| ?[ap]m\b| ?[+-]\d\d:?\d\d)?"
_UNIT = r" ?(?:[mnu]?s|µs|(?:milli|micro)?sec(?:ond)?s?|min(?:ute)?s?)\b"
_TIME = rf"(\d{{1,12}}(?:\.\d{{1,9}})?{_UNIT})"
_REST_OF_PATH = r"[^\s'\"`:,;)\]>]{0,300}"
_IS = r"\\?[\"']?[ :=#]{1,3}\\?[\"']?"  # between a name and its value
_ID = r"((?=[a-z_.-]{0,64}\d)[\w.-]{1,80})"


_TIMING_WORDS = "time|duration|elapsed|took|latency|real|user|sys|finished in|done in|completed in|built in"
_SOME_TIME = r"(?=[^\n]{0,60}\d(?: ?(?:[mµn]?s|sec|min)|:\d\d\.\d|m\d))"
# A line that also counts something is more than a report of timing.
_NO_PROGRESS = r"(?![^\n]{0,200}(?:fail|pass|error|progress|remaining|left|% (?:done|complete)|\d ?(?:/|of) ?\d))"
_NO_FIGURE = r"(?![^\n]{12,200}[a-z][:=] ?\d)"
_TIMING_LINE = rf"(?m)^[^\w\n]{{0,16}}(?:info\] )?(?=(?:\w{{1,12}} time|{_TIMING_WORDS})\b{_SOME_TIME})"
_TIMING_CUES = "duration|time|elapsed|took|latency|00s| in 0"  # 00s is for `time`: real 0m0.003s
_TEST_MARKS = r"(?:[.fesx]{1,200}|passed|failed|error|skipped) {1,200}"


def _as_shape(data: bytes) -> str:
    """In lower case, with 0 for each digit. One character for each byte, as a string is far quicker to search."""
    return data.translate(_TO_SHAPE).decode("latin-1")


def _near_digits(shape: str) -> str:
    """Without the stretches that are far from any digit. A text that is dense with digits stays whole."""
    parts = shape.split("0", len(shape) // _SPARSE_DIGITS)
    if "0" in parts[-1]:
        return shape
    return "0".join([part if len(part) <= 2 * _REACH else part[:_REACH] + part[-_REACH:] for part in parts])


class Mask:
    def __init__(self, example: str, cues: str, source: str, stand_in: bytes = MASK, words: str = "") -> None:
        """Noise that is there only some of the time has nothing as its `stand_in`.

        With `words`, one of them must be in the output too. That spares a hook the compiling where a cue is common.
        """
        self.example = example
        self.cues = _as_shape(cues.encode()).split("|")
        self.pattern = pattern(source.encode())
        self.stand_in = stand_in
        self.words = words.split("|")


class Masks:
    """Some masks that are used together. Many share their cues, and each cue is looked for once."""

    def __init__(self, *masks: Mask) -> None:
        self.masks = masks
        self._by_cue: dict[str, list[Mask]] = {}
        for mask in masks:
            for cue in mask.cues:
                self._by_cue.setdefault(cue, []).append(mask)
        self._cues = [(cue, "0" in cue) for cue in self._by_cue]

    def cued_in(self, shape: str) -> dict[Mask, list[str]]:
        """Those that may find something, each with its cues that are there."""
        cued: dict[Mask, list[str]] = {}
        near_digits = _near_digits(shape) if len(shape) > _LONG_TEXT else shape
        for cue, has_digit in self._cues:
            if cue in (near_digits if has_digit else shape):
                for mask in self._by_cue[cue]:
                    cued.setdefault(mask, []).append(cue)
        return cued


# What hosts put round any result.
IN_FRAMES = Masks(
    Mask('<<<CONTENT id="161e5a40fde80237">>>', " id=", r"<[\w-]{1,60} id=\\?[\"']?([\da-f]{12,64})\b"),
    Mask("Output saved to: results/b7.txt", "saved to", r"output (?:has been )?saved to:? (\S{1,400})"),
    Mask("Process Group PGID: 4217", "pgid", rf"pgid{_IS}(\d{{1,9}})"),
)
# Only what is plainly about the call itself. Any other time, id or number may be the answer.
IN_SUCCESSES = Masks(
    *IN_FRAMES.masks,
    Mask(
        "Duration  317ms (transform 47%)",
        _TIMING_CUES,
        rf"{_TIMING_LINE}{_NO_FIGURE}{_NO_PROGRESS}.{{0,220}}$",
        words=_TIMING_WORDS,
    ),
    # Test runners show a test's time only when it is long enough.
    Mask("adds (7 ms)", "0ms|0 ms|0s)|0 s)", r"(?m) (?:\(\d{1,9}(?:\.\d{1,9})? ?m?s\)|\d{1,9}ms)$", b""),
    Mask(
        "7 passed in 0.7s",
        " in 0",
        rf"\b(?:passed|skipped|deselected|warnings?|tests?|finished|compiled|successful(?:ly)?|target\(s\)) in {_TIME}",
    ),
    Mask(
        "7 wallclock secs ( 0.07 usr  0.07 sys = 0.17 CPU)",
        "0 usr|elapsed|00s",
        r" {0,3}\d{1,9}(?: wallclock|\.\d{1,9}s? ?(?:c?usr|c?sys|user|system|cpu))\b",
        words="usr|user|sys",
    ),
    Mask("Start at  10:00:07", "start at", r"start at {1,4}(\d\d:\d\d:\d\d)"),
    Mask("--randomly-seed=7", "seed|shuffle", rf"(?:seed|test.shuffle)(?: is| was)?{_IS}(-?\d{{1,20}})"),
    Mask(
        "'latency_ms': 17",
        "duration|latency|elapsed|took|time",
        rf"(?:(?:latency|elapsed|took)(?:_?(?:ms|s|sec|seconds|time))?|(?:duration|time)_?ms){_IS}([\d.]{{1,24}})",
    ),
    Mask("bash: line 7: nope", "sh: ", r"sh: (?:eval: )?line (\d{1,9})"),
)
IN_FAILURES = Masks(
    *IN_SUCCESSES.masks,
    Mask("10:00:07.123", "0:00", _NUMBER_BEGINS + rf"\d\d?:\d\d(?::\d\d{_AFTER_SECONDS}|\.\d\d\d?\b)"),
    Mask(
        "2026-03-09T10:00:07Z",
        "0000-00-00|0000/00/00",
        rf"\d{{4}}[-/]\d\d[-/]\d\d[t _-]\d\d[:_-]\d\d(?:[:_-]\d\d{_AFTER_SECONDS})?",
    ),
    Mask(
        "Mon, 09 Mar 2026 10:00:07 GMT",
        " 00:00:00",
        rf"(?:mon|tue|wed|thu|fri|sat|sun),? (?:{_MONTH} {{1,2}}\d\d?|\d\d? {_MONTH} \d{{4}}) \d\d:\d\d:\d\d"
        r"(?: [ap]m)?(?: [a-z]{3,4})?(?: \d{4})?",
    ),
    Mask('"created_at": 1773050407', "0000000000", rf"(?:time(?:stamp)?|_at|\bts){_IS}(\d{{10,16}}(?:\.\d{{1,9}})?)"),
    Mask(
        "took 1.7s",
        "0s|0 s|0m|0 m|0h|0ns|0 ns|0us|0 us|µs",
        _NUMBER_BEGINS + rf"\d{{1,12}}(?:\.\d{{1,9}})?(?:{_UNIT}|[hm] ?\d\d?(?:m ?\d\d?)?(?:\.\d{{1,9}})?[ms]\b)",
    ),
    Mask("'duration': 17", "duration", rf"duration(?:_?(?:s|sec|seconds|time))?{_IS}([\d.]{{1,24}})"),
    Mask("datetime(2026, 3, 9, 10, 0, 7)", "datetime(0", r"datetime\(([\d, ]{10,40})"),
    Mask("<Writer at 0x7f938cd21497>", "0x", r"\dx[\da-f]{7,16}\b"),
    Mask("/tmp/pytest-7/out.csv", "/tmp/", r"(?<![\w.])/(?:private/)?(?:var/)?tmp/" + _REST_OF_PATH),
    Mask("/var/folders/x7/T/out", "/var/folders/", r"/var/folders/" + _REST_OF_PATH),
    Mask(r"C:\Temp\t7\out", "\\temp\\", r"\\temp\\" + _REST_OF_PATH),
    Mask("attempt 7", "attempt", rf"attempts?{_IS}(\d{{1,6}})"),
    Mask("Retry-After: 7", "retry", rf"retry(?:[ _-]?(?:after|count))?{_IS}(\d{{1,6}})"),
    Mask("process 4217", "process 0", r"process (\d{2,9})\b"),
    Mask("pid=4217", "pid|pgid|tid", rf"(?:\b(?:p|pp|pg|t)|_p)id{_IS}{_ID}"),
    Mask(
        "request_id: f0e7",
        " id|_id|-id|.id|sid|tid|eid|nid|kid",
        rf"(?:(?:process|request|message|agent|trace|correlation|chunk).?|req.|with.)id{_IS}{_ID}",
    ),
    Mask("req_f0eac4387", "req_|msg_", r"(?:req|msg)(_(?=[a-z]{0,32}\d)[\da-z]{8,64})"),
    Mask(
        "123e4567-e89b-12d3-a456-426614174000",
        "-0",  # Its version is a digit.
        r"[\da-f]{8}-[\da-f]{4}-[\da-f]{4}-[\da-f]{4}-[\da-f]{12}\b",
    ),
    Mask(
        "Time: 00:00.017, Memory: 6.07 MB",
        _TIMING_CUES,
        rf"{_TIMING_LINE}{_NO_PROGRESS}.{{0,220}}$",
        words=_TIMING_WORDS,
    ),
    # The order in which tests ran, and on which worker.
    Mask("F..F.   [ 57%]", "%]", rf"(?m)(?<![^\s]){_TEST_MARKS}\[[ \d]{{3}}%\]$|\[[ \d]{{3}}%\](?= [pfes])"),
    Mask("..F.F.", "..f|f..|.f.|.ff|ff.", r"(?m)^[.fesx]{3,200}$"),
    Mask("[gw7] linux", "[gw0", r"\[gw(\d{1,3})\]"),
    # What only the first run prints.
    Mask(
        "   Compiling shop v0.1.7",
        "compiling |download|updating |locking |npm notice",
        r"(?m)^(?:(?:\A| {2,8})(?:compiling|download(?:ing|ed)|updating|b?locking)|go: downloading|npm notice)\b"
        r"[^%\n]{0,300}$",
        b"",
    ),
    # A rule that fills the line grows and shrinks with the noise in it.
    Mask("==== 1 failed ====", "====", r"={4,200}"),
    Mask("asked 7 times", "0 times|already", rf"\b\d{{1,6}}(?= times\b)|already_\w{{1,20}}{_IS}(\d{{1,6}})"),
    Mask("==4217==ERROR: AddressSanitizer", "0==", r"==(\d{1,9})=="),
    Mask("sshd[4217]: closed", "0]:", r"\[(\d{2,9})\]:"),
    Mask(
        "line 3: 4217 Killed", "0: ", r"line \d{1,9}: {1,6}(\d{2,9}) (?:segm|aborted|killed|terminated|floating|bus e)"
    ),
    Mask("(node:4217) Warning", "(node:", r"\(node:(\d{1,9})\)"),
    Mask("thread 'main' (4217) panicked", ") panicked", r"\((\d{1,12})\) panicked"),
    Mask("goroutine 17", "goroutine", r"goroutine (\d{1,9})"),
    Mask("tmpab7cd9ef", "tmp", r"\btmp[._-]?(?=[a-z_]{0,12}\d)\w{6,12}\b"),
    Mask("try 7 of 9", "try 0", r"try (\d{1,6})(?:/| of )"),
)
_COLOUR = pattern(rb"\x1b\[[\d;?]{0,24}[A-Za-z]")  # \x1b[31m
_NO_WORD = bytes(byte for byte in range(128) if not chr(byte).isalnum())
# .ticket=x, unless the value is a mere flag
_VALUE = pattern(rb"(?im)^(?:[^=\n]*=(?!(?:true|false|none|ok|success)$)|(?![^=\n]*=))[^\n]*?[0-9a-z\x80-\xff]")


def _blocks(text: str) -> Iterator[str]:
    """Pieces that fit the processor's cache, cut where no noise is split: after a line, or else a string of JSON."""
    start = 0
    while len(text) - start > 2 * _BLOCK:
        least, most = start + _BLOCK, start + 2 * _BLOCK
        end = text.find("\n", least, most) + 1 or text.find('",', least, most) + 1 or most
        yield text[start:end]
        start = end
    yield text[start:]


def masked(text: str, masks: Masks | None) -> bytes:
    """The output with each stretch of noise replaced."""
    if len(text) > 2 * _BLOCK:
        return b"".join(masked(block, masks) for block in _blocks(text))
    data = text.encode("utf-8", "surrogatepass")
    if masks is None:
        return data
    data = _COLOUR.sub(b"", data) if "\x1b" in text else data
    if masks is IN_FRAMES and len(data) > 2 * _FRAME and not masks.cued_in(_as_shape(data[:_FRAME] + data[-_FRAME:])):
        return data
    shape = _as_shape(data)
    cued = masks.cued_in(shape)
    if not cued:
        return data
    lowered = data.lower()
    spans = [
        (*found.span(found.lastindex or 0), mask.stand_in)
        for mask, cues in cued.items()
        if any(map(shape.__contains__, mask.words))
        for stretch in _stretches(cues, shape)
        for found in mask.pattern.finditer(lowered, *stretch)
    ]
    if not spans:
        return data
    kept, position = [], 0
    for start, end, stand_in in sorted(spans):
        if start >= position:
            kept += [data[position:start], stand_in]
        position = max(position, end)
    return b"".join(kept) + data[position:]


def is_only_noise(masked_data: bytes, is_data: bool) -> bool:
    return not (_VALUE.search(masked_data) if is_data else masked_data.strip(_NO_WORD))


def _stretches(cues: list[str], shape: str) -> Iterable[tuple[int, int]]:
    """The lines that hold a cue, or the whole output if there are many."""
    lines = set()
    for cue in cues:
        end = 0
        while (found := shape.find(cue, end)) >= 0:
            start, end = shape.rfind("\n", end, found) + 1, shape.find("\n", found)
            end = len(shape) if end < 0 else end
            lines.add((start, end))
            if len(lines) > _MANY_LINES:
                return [(0, len(shape))]
    return lines
