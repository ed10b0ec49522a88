"""How the cost of a call grows with the length of the turn and with the size of an argument or output."""

import logging
import statistics
import tracemalloc
from time import perf_counter, process_time

from loopbreak import Call, Guard, Result
from loopbreak.core import saving

MEGABYTE = 1_000_000
ROUNDS = 9  # the worst of many fillers picks up any noise that is left
# Ordinary text, and what would make a careless pattern of ours slow.
FILLERS = [
    "12:00:01 INFO request id req_8f3a9c2e71 took 15ms in /tmp/run/a.py\n",
    *("9", "1.", "1:", "0x", "-0000", "1 s", "pid ", "id=a", "/tmp/", "\x1b[", "attempt ", "[loopbreak] "),
    *(" ", "\n", "'", '"', "\\", "a", "sleep ", "a|", "cd x;", "<<", "error: ", "token="),
]


def step(guard, number):
    """A mix of new reads, edits and failing commands, with long ids, which keeps the history as full as it gets."""
    kinds = [
        ("Read", {"file_path": f"/app/file{number}.py"}, f"the text of file {number}"),
        ("Edit", {"file_path": f"/app/file{number}.py", "old_string": "a", "new_string": "b"}, "updated"),
        ("Bash", {"command": f"pytest test{number // 30 % 100}.py"}, f"Exit code 1\n{number} failed"),
    ]
    tool, args, output = kinds[number % 3]
    call = Call(tool, args, id=f"toolu_{number:040}", batch=number)
    start = perf_counter()
    guard.before(call)
    guard.after(call, Result(output, failed=tool == "Bash"))
    return perf_counter() - start


def after(calls):
    guard = Guard()
    for number in range(calls):
        step(guard, number)
    return guard


def long_turn():
    old, early, late = after(100_000), [], []
    for number in range(100_000, 109_000, 30):
        young = after(100)
        early += [step(young, 100 + offset) for offset in range(30)]
        late += [step(old, number + offset) for offset in range(30)]
    ratio = statistics.median(late) / statistics.median(early)
    print(f"after 100,000 calls: {ratio:.2f} times the cost after 100 (target 1.2)")
    tracemalloc.start()
    held = after(100_000)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    saved = len(saving.dumps(held._watcher.store.history))
    print(
        f"history after 100,000 calls: {size / MEGABYTE:.2f} MB in memory, {saved / MEGABYTE:.2f} MB saved (target 1)"
    )


def cost(place, text):
    """Of a call that fails three times, so that labels and messages are made too."""
    guard, start = Guard(), process_time()
    for _ in range(3):
        call = Call("Bash", {"command": text if place == "argument" else "make"})
        if guard.before(call).action == "allow":
            guard.after(call, Result(text if place == "output" else "no", failed=True))
    return process_time() - start


def tenfold(place, filler):
    """The two sizes take turns, and each turn is as long, so that a busy machine slows them alike."""
    small, large = (filler * (size // len(filler)) for size in (MEGABYTE, 10 * MEGABYTE))
    return statistics.median(
        cost(place, large) / statistics.mean(cost(place, small) for _ in range(10)) for _ in range(ROUNDS)
    )


def large_values():
    for place in ("output", "argument"):
        ratios = {filler: tenfold(place, filler) for filler in FILLERS}
        worst = max(ratios, key=ratios.get)
        print(
            f"a 10 MB {place}: {ratios[FILLERS[0]]:.1f} times a 1 MB one (target 11); over {len(FILLERS)} fillers "
            f"the median is {statistics.median(ratios.values()):.1f} and the worst {ratios[worst]:.1f} ({worst[:12]!r})"
        )


if __name__ == "__main__":
    logging.disable()
    long_turn()
    large_values()
