"""Drives a host's `Session` with no host."""

from loopbreak import Call, Result
from support.agent import MARKS


def fail_in(session, tries, command="npm test"):
    """One mark for each try of a failing command."""
    marks = ""
    for _ in range(tries):
        call = Call("Bash", {"command": command})
        verdict = session.before(call)
        if verdict.action == "allow":
            verdict = session.after(call, Result("Exit code 1", failed=True))
        marks += MARKS[verdict.action]
    return marks
