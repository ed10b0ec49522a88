"""When two calls, or two results, are the same."""

import dataclasses
import datetime
import enum
import math
from pathlib import Path

import pytest
from support.agent import play, sh, step

from loopbreak import Call, Guard, Result
from loopbreak.core.reading import fingerprints
from loopbreak.core.reading.noise import IN_FAILURES, Masks, masked

NOISE = [
    "at 2026-03-09T10:00:0{}.123Z",
    "log /home/me/.npm/_logs/2026-12-25T05_15_3{}_063Z-debug-0.log",
    "[10:00:0{}] done",
    "Date: Mon, 0{} Mar 2026 10:00:00 GMT",
    '{{"timestamp": 177305040{}}}',
    "took 1.{}s",
    "took {}20 ms",
    "real 0m{}.120s",
    '{{"duration_ms": {}5}}',
    "in /tmp/pytest-of-me/pytest-{}/out.csv",
    "in /var/folders/x{}/T/out",
    "in C:\\Users\\me\\AppData\\Local\\Temp\\t{}\\out",
    "<Writer at 0x7f938cd2149{}>",
    "pid={}123",
    "Process Group PGID: 2849{}",
    "request id req_f0eac43896767{}",
    '{{"messageId": "m-97b8c6685{}"}}',
    "agentId: a4f{}c",
    "correlationId: a4f{}c",
    "run abcdefa{}-e89b-42d3-a456-c26614174000",
    "run 123e4567-e89b-12d3-a456-42661417400{}",
    "attempt {} of 9",
    "bash: line 6221{}: nope",
    "\x1b[3{}mred\x1b[0m",
    "Full output saved to: /home/me/results/b{}x.txt",
]
MEANING = ["{} failed", "4{}% done", "a.py:1{}: bad", "port 808{}", "order id: 12{}", "v1.{}.0", "{} seats", "0x{}f"]


@pytest.mark.parametrize("noise", NOISE)
def test_noise_is_masked_in_a_failure(noise):
    outputs = ["the report says: " + noise.format(n) for n in range(1, 4)]
    assert play([sh("./run", output, True) for output in outputs]) == "..X"


@pytest.mark.parametrize(
    "noise", ["5 passed in 1.{}s", "real 0m{}.120s", "adds ({} ms)", "latency_ms={}", "\x1b[3{}mred"]
)
def test_a_runners_timing_is_masked_in_a_success_too(noise):
    assert play([sh("./run", "the report\n" + noise.format(n)) for n in range(1, 4)]) == "..r"


@pytest.mark.parametrize(
    "report",
    [
        "real\t0m0.00{0}s\nuser\t0m0.01{0}s\nsys\t0m0.02{0}s",
        "0.0{0}user 0.0{0}system 0:00.01elapsed",
        "Files=1, Tests=3,  {0} wallclock secs ( 0.0{0} usr  0.0{0} sys = 0.1{0} CPU)",
    ],
)
def test_a_report_of_processor_time_is_masked_in_a_success(report):
    assert play([sh("./run", "the report\n" + report.format(n)) for n in range(1, 4)]) == "..r"


@pytest.mark.parametrize("count", ["{} user online", "uses {} CPU", "elapsed: none, {} system left"])
def test_a_count_of_users_or_processors_is_no_processor_time(count):
    assert set(play([sh("./run", count.format(n)) for n in range(1, 5)])) == {"."}


@pytest.mark.parametrize("noise", NOISE)
def test_noise_is_masked_in_the_middle_of_long_prose(noise):
    prose = "the build has much to say, and says it in words\n" * 40
    assert play([sh("./run", f"{prose}the report says: {noise.format(n)}\n{prose}", True) for n in (1, 2, 3)]) == "..X"


@pytest.mark.parametrize("mask", IN_FAILURES.masks, ids=lambda mask: mask.example)
@pytest.mark.parametrize("lines_round_it", [0, 100])
def test_each_mask_finds_its_own_example(mask, lines_round_it):
    prose = "some words of prose\n" * lines_round_it
    text = f"{prose}{mask.example}\n{prose}"
    assert masked(text, Masks(mask)) != text.encode()


@pytest.mark.parametrize("framed", ["{frame}\n{file}", "{file}\n{frame}"])
def test_a_hosts_frame_is_masked_round_a_long_file(framed):
    file = "a line of the file\n" * 100
    outputs = [framed.format(frame=f"Process Group PGID: 284{n}", file=file) for n in range(3)]
    assert play([sh("cat notes", output) for output in outputs]) == "..r"


def test_what_looks_like_a_frame_in_the_middle_of_a_file_is_the_files():
    half = "a line of the file\n" * 50
    assert play([sh("cat settings", f"{half}PGID=100{n}\n{half}") for n in range(3)]) == "..."


@pytest.mark.parametrize("record", ["took {0} ms\nin /tmp/{0}\n", '{{"took": "{0} ms", "in": "/tmp/{0}"}}'])
def test_noise_is_masked_throughout_a_long_output(record):
    def log(digits, last=""):
        return record.format(digits) * 20_000 + last

    assert play([sh("./run", log("1" * length), True) for length in (1, 2, 3)]) == "..X"
    assert play([sh("./run", log("1", f"{count} failed"), True) for count in (3, 2, 1)]) == "..."


@pytest.mark.parametrize("meaning", MEANING)
@pytest.mark.parametrize("failed", [True, False])
def test_numbers_that_carry_meaning_are_not(meaning, failed):
    assert set(play([sh("./run", meaning.format(n), failed) for n in range(1, 10)])) == {"."}


@pytest.mark.parametrize("clock", ["2026-03-09T10:00:0{}Z", "Fri Dec 25 06:55:3{} UTC 2026", "Exit code: 0\n10:00:0{}"])
def test_a_success_that_is_nothing_but_noise_differs(clock):
    assert set(play([sh("date", clock.format(n)) for n in range(9)])) == {"."}


def test_extra_noise_patterns():
    steps = [sh("./run", f"shard {name} broke", True) for name in "abc"]
    assert (play(steps), play(steps, noise=[r"shard \w"])) == ("...", "..X")


def are_the_same(first, second, tool="tool", **keywords):
    guard = Guard()
    for _ in range(2):
        guard.after(Call(tool, first), Result("not found", True))
    return guard.before(Call(tool, second, **keywords)).action == "refuse"


def test_a_description_is_a_label_only_where_the_tool_treats_it_so():
    first, second = ({"command": "x", "description": text} for text in "ab")
    assert are_the_same(first, second, "Bash")
    assert not are_the_same(first, second, "create_ticket")


def test_the_working_directory_is_part_of_the_call():
    assert not are_the_same({}, {}, cwd="/elsewhere")


def test_arguments_may_be_json_text():
    assert are_the_same('{"a": 1, "b": 2}', {"b": 2, "a": 1})
    assert are_the_same('{"a": ', '{"a": ')
    assert not are_the_same('{"a": ', '{"a":')


@dataclasses.dataclass
class Point:
    x: int
    secret: int = dataclasses.field(repr=False, default=0)


class Colour(enum.Enum):
    RED = 1


def values():
    long = "x" * 100_000
    return [
        *(None, True, 1, 1.0, "1", b"1", bytearray(b"1"), 0.0, -0.0, math.nan, math.inf, "nan", 10**5000),
        *("\ud800", "\ud801", "?", "\ufffd", long + "a", long + "b", "a b", "a  b"),
        *([1], (1,), {1}, [[1]], {1: 1}, {"1": 1}, {1: 1, "a": 2}, ["dict", []], ("dict", []), {}),
        *(Point(1), Point(1, secret=2), Colour.RED, Path("a"), "a", datetime.date(2026, 1, 1)),
    ]


def test_values_are_the_same_only_as_themselves():
    for row, first in enumerate(values()):
        same = [column for column, second in enumerate(values()) if are_the_same({"v": first}, {"v": second})]
        assert same == [row]


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_what_cannot_be_compared_goes_unjudged_and_counts_as_a_change(caplog, monkeypatch):
    monkeypatch.setattr(fingerprints, "MAX_VALUES", 10_000)
    cyclic, doubling = {}, []
    cyclic["self"] = cyclic
    for _ in range(100):
        doubling = [doubling, doubling]
    failing = sh("npm test", "1 failed", True)
    for value in (cyclic, doubling, nested(10_000), object(), "x" * (fingerprints.MAX_SIZE + 1)):
        for odd in (step("tool", {"v": value}, "no", True), step("tool", {}, value, True)):
            assert play([failing, failing, *[odd] * 5, failing]) == "." * 8
    assert caplog.text == ""


def test_what_is_within_the_limits_is_judged():
    assert are_the_same({"v": nested(190)}, {"v": nested(190)})


def test_a_tool_that_alters_its_arguments_is_still_the_same_call():
    guard, actions = Guard(), []
    for attempt in range(3):
        call = Call("tool", {"v": 1})
        actions.append(guard.before(call).action)
        call.args["used"] = attempt
        guard.after(call, Result("not found", True))
    assert actions == ["allow", "allow", "refuse"]
