"""Different tries that get nowhere: the same error, the same answer, or nothing at all."""

from __future__ import annotations

from loopbreak.core.grades import LIKELY, SUSPECTED
from loopbreak.core.reading import errors, roles, status
from loopbreak.core.reading.fingerprints import digest, digest_text
from loopbreak.core.rules.counting import ONE_MORE, ONE_MORE_WITH_PATIENCE, Sighting
from loopbreak.core.rules.detector import Detector, Objection
from loopbreak.core.state import Tally

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import AfterCall, AtCall
    from loopbreak.core.verdicts import Grade

_LONG_ANSWER = 64
_PROBES = ("test", "[", "which", "command")
_INCURABLE = "incurable-error"
_NO_SUCCESS = "{count} tries in a row met the same error"


class OneError(Detector):
    """Message after message meets one error, with no success in between. It reminds nobody, as `same-error` does."""

    name = "one-error"
    rules = ("dead-end",)

    def before(self, call: AtCall) -> Objection | None:
        tallies = call.agent.tallies
        if self.name not in tallies:
            return None
        limits = call.settings.rules["dead-end"]
        in_a_row = next(iter(tallies[self.name].values()))
        if in_a_row.count >= limits["stop_at"]:
            return self._objection(in_a_row, SUSPECTED).but(lasted=in_a_row.count)
        # Only on the user's word is such an error grounds to refuse a call that was never tried.
        incurable = tallies[_INCURABLE].get(call.label()) if _INCURABLE in tallies else None
        if incurable and limits["refuse_after"] and incurable.count >= limits["refuse_after"]:
            return self._objection(incurable, LIKELY).but(is_final=True)
        return None

    def after(self, call: AfterCall) -> None:
        if not call.outcome.failed:
            call.agent.tallies.pop(self.name, None)
            call.agent.tallies.pop(_INCURABLE, None)
        elif not (call.action.sleep or call.is_waiting):
            _count_in_a_row(call, self.name, call.outcome.bare_result)
            if call.settings.rules["dead-end"]["refuse_after"] and errors.is_incurable(call.outcome.text):
                _count_in_a_row(call, _INCURABLE, call.label())

    def _objection(self, tally: Tally, grade: Grade) -> Objection:
        return Objection(
            self.name, "dead-end", grade, "refuse-dead-end", _NO_SUCCESS, tally.count, tally.evidence, tally
        )


def _count_in_a_row(call: AfterCall, name: str, key: str) -> None:
    tally = call.agent.tallies.get(name, {}).get(key) or Tally()
    if tally.message != call.message:
        tally.add(call.call_id, call.message)
    call.agent.tallies[name] = {key: tally}


def is_successful_change(call: AfterCall) -> bool:
    return call.is_change and not call.outcome.failed and call.action.role not in roles.READING


def error(call: AfterCall) -> Sighting | None:
    outcome, action = call.outcome, call.action
    if action.sleep or call.expects_change or not call.is_news:
        return None
    # Looking for something in several places is sound.
    return Sighting(outcome.bare_result, patience=2 if _is_probing(call) else 1)


def _is_probing(call: AfterCall) -> bool:
    text, action = call.outcome.text, call.action
    if not text:  # as `test -f` and `which` fail
        return action.command is not None and "".join(action.command.main_words()[:1]) in _PROBES
    if call.familiar.is_known_fault and errors.quoted_names(text):
        return False  # It is one and the same thing that is not there.
    return errors.is_not_there(text) and not errors.is_incurable(text) and action.role != roles.EDIT


def answer(call: AfterCall) -> Sighting | None:
    outcome, action, command = call.outcome, call.action, call.action.command
    if action.sleep or not call.is_first_try:
        return None
    is_one_program = command is not None and len(command.steps) == 1
    if not (is_one_program or len(outcome.likeness.quiet) >= _LONG_ANSWER):
        return None
    if not outcome.text or status.is_nothing_found(outcome.text) or action.does_nothing:
        return None
    if len(outcome.text) >= _LONG_ANSWER and (command or action.path) and not outcome.has_echo():
        return Sighting(outcome.digest)  # as for most reads, and far cheaper
    if sum(map(len, outcome.bare_lines)) >= _LONG_ANSWER:
        return Sighting(outcome.bare_result)
    # Many things have the same short answer, so it counts only where nothing but the spelling changed.
    if not (command and is_one_program):
        return None
    program, *words = command.main_words()
    operands = [word for word in words if word[0] != "-" and word not in (".", "HEAD")][program == "git" :]
    # An operand that the answer itself names only narrows the same question.
    question = " ".join((program, *(word for word in operands if word not in outcome.text)))
    return Sighting(digest_text(outcome.bare_result + question))


def nothing(call: AfterCall) -> Sighting | None:
    if is_something(call) or call.entry.streak.count > 1:
        return None
    return ONE_MORE if call.action.does_nothing else ONE_MORE_WITH_PATIENCE


def is_something(call: AfterCall) -> bool:
    return call.outcome.failed or not (call.action.does_nothing or call.outcome.is_empty_search)


def alike_failure(call: AfterCall) -> Sighting | None:
    """Among other work, each try may have had its reason."""
    if call.since.wait is not None or call.entry.streak.count > 1:
        return None
    if call.since.edited and call.action.role != roles.BOOKKEEPING:
        return None  # That is for `fruitless-edits` to count.
    if call.outcome.is_exact:
        return None
    is_equal = call.entry.equal_results > 1
    likeness = call.outcome.likeness
    return Sighting(digest(call.key.encode() + likeness.outline() + likeness.progress()), patience=2 if is_equal else 1)


def failure_has_moved(call: AfterCall) -> bool:
    return call.is_cured or (call.outcome.failed and call.since.changed and call.is_news)


def old_fault_after_edit(call: AfterCall) -> Sighting | None:
    """A check with other flags may well say the same."""
    return ONE_MORE if call.familiar.follows_edit and (call.familiar.is_known_fault or not call.is_news) else None


def check_has_moved(call: AfterCall) -> bool:
    if call.is_cured:
        return True
    if not call.is_news or call.familiar.is_known_fault or not call.action.is_check:
        return False
    return call.outcome.failed or not call.is_first_try
