"""Counts calls into one conversation: `store_worker.py ADDRESS JOB`. The job is a number of calls, or `die`."""

import os
import signal
import sys
import time

sys.path.append(os.path.join(os.path.dirname(__file__), "..", "..", "src"))

from loopbreak import Call, Guard, Result, stores
from loopbreak.stores._base import StoreUnavailable


def die_in_mid_write(database):
    # With so small a cache the pages reach the file before the commit.
    database.execute("PRAGMA cache_size = 1")
    database.execute("UPDATE conversations SET history = '{}'")
    database.execute("INSERT INTO conversations VALUES ('half written', 1e12, 0, hex(randomblob(200000)), NULL)")
    os.kill(os.getpid(), signal.SIGKILL)


address, job = sys.argv[1:]
store = stores.RedisStore(address, timeout=60) if "://" in address else stores.SQLiteStore(address)
print("ready", flush=True)
sys.stdin.read()
deadline = time.monotonic() + 240
while job == "die" and time.monotonic() < deadline:
    try:
        store._database.transact(die_in_mid_write)
    except StoreUnavailable:
        pass
for number in range(int(job)):
    guard = Guard(conversation="chat", store=store)
    call = Call("read", {"worker": os.getpid(), "page": number})
    guard.after(call, Result(number))
    # On a busy machine the wait for the store may run out, and then the call is not finished.
    while guard._watcher.missed_a_step:
        assert time.monotonic() < deadline
        time.sleep(0.05)
        guard.after(call, Result(number))
    os.write(1, b"counted\n")
