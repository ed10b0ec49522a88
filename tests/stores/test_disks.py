"""The SQLite store on a real full or read-only file system, and on the Pythons that hooks meet."""

import json
import sys

import pytest
from support.sandbox import ROOT, installed
from support.stores import CAUGHT, UNGUARDED, calls_counted, finished, workers

from loopbreak.stores import SQLiteStore

pytestmark = pytest.mark.real_programs


@pytest.mark.parametrize("state", ["sound", "unused", "corrupt"])
@pytest.mark.parametrize(
    ("fault", "cause"), [("full", ("is full", "No space")), ("read-only", ("readonly", "Read-only"))]
)
def test_calls_go_through_and_the_guard_recovers(sandbox, fault, cause, state):
    # The namespace is the child's own, so the mount needs no privilege and goes when the child does.
    command = ["unshare", "--map-root-user", "--mount", sys.executable, "-m", "support.full_disk"]
    done = sandbox.run(*command, sandbox.project, f"{fault} {state}", env={"PYTHONPATH": str(ROOT / "tests")})
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "during": UNGUARDED,
        "after": CAUGHT,
        "incidents": ["chat", "before"] if state == "sound" else ["chat"],
        "set aside": [True] if state == "corrupt" else [],
    }
    (warning,) = [line for line in done.stderr.splitlines() if "after a fault" in line]
    assert any(words in warning for words in cause)


@pytest.mark.parametrize("python", ["python39", "python313"])
def test_other_pythons_repair_and_share_the_store(tmp_path, python):
    file = tmp_path / "state.db"
    file.write_bytes(b"debris" * 1000)
    with workers(file, [5, 5, 5, "die"], installed(f"{python}/bin/python3")) as processes:
        assert finished(processes) == 15
    assert calls_counted(SQLiteStore(file)) == 15
    assert len(list(tmp_path.glob("*.corrupt-*"))) == 1
