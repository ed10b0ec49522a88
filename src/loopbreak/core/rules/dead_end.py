"""Changing calls that keep meeting one wall: the same error, the same answer to a read, or nothing at all."""

from __future__ import annotations

from loopbreak.core.lazy import pattern
from loopbreak.core.messages import NOT_AGAIN, REMOVE_CAUSE
from loopbreak.core.reading import errors, roles, status
from loopbreak.core.reading.fingerprints import digest_text
from loopbreak.core.reading.labels import label
from loopbreak.core.records import remember
from loopbreak.core.rules.rule import Objection, Rule
from loopbreak.core.state import Stored, cite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import Aftermath, Moment
    from loopbreak.core.state import Evidence

_SAME_ERROR = "{count} different tries met the same error, most recently {label}"
_SAME_ANSWER = "{count} different reads gave the same answer, most recently {label}"
_NO_SUCCESS = "{count} tries in a row met the same error"
_NO_OPS = "{count} commands in a row did nothing"

_MAX_WALLS = 8
_MAX_LABELS = 8
_LONG_ANSWER = 64
_LET_THROUGH_EVERY = 3
# Looking for something in several places is sound, so an error that says "not there" gets this much more patience.
_PROBING = 2
_OPENING = 400
_QUOTED = pattern(r"""['"`]([\w./-]{2,120})['"`]""")  # 'orders.total'


class Wall(Stored):
    """One result, and the different calls that met it."""

    count: int = 0
    evidence: Evidence = ()
    last_key: str = ""
    last_message: int = 0
    question: str | None = None
    last_result: str = ""  # with its echoes


class Block(Stored):
    """The latest wall that no argument can cure."""

    error: str
    labels: list[str] = []
    tries: int = 0
    count: int = 0
    evidence: Evidence = ()
    programs: int = 0  # in the command that last met it
    changes: int = 0
    waited: float = 0.0


class DeadEnds(Stored):
    walls: dict[str, Wall] = {}
    block: Block | None = None
    last_error: str = ""
    errors_in_a_row: int = 0  # model messages that met it, with no success in between
    is_stop_due: bool = False
    no_ops: int = 0
    no_op_evidence: Evidence = ()


class DeadEnd(Rule):
    name = "dead-end"
    defaults = {
        "remind_failures_at": 4,
        "remind_answers_at": 6,
        "remind_no_ops_at": 5,
        "refuse_after": 12,
        "stop_at": 30,
    }
    texts = {
        "refuse-dead-end": f"{NOT_AGAIN}: {{reason}}. No argument can cure it. {REMOVE_CAUSE} {{lift}} {{way_on}}",
        "remind-dead-end": (
            "Do not try more variations: {reason}. Find out why, or tell the user what blocks you. {way_on}"
        ),
        "remind-no-op": "Do not run such commands: {reason}. Take a real step, or end your turn. {way_on}",
    }

    def before(self, moment: Moment) -> Objection | None:
        notes, action = moment.agent.notes_of(DeadEnds), moment.action
        block, wall = notes.block, notes.walls.get(notes.last_error)
        if notes.is_stop_due and wall:
            count, notes.errors_in_a_row, notes.is_stop_due = notes.errors_in_a_row, 0, False
            return Objection(self.name, "remind-dead-end", _NO_SUCCESS, count, wall.evidence, stops=True)
        if not block or block.count < self.limits["refuse_after"] or action.refuse_at:
            return None
        if block.changes != moment.history.changes or block.waited != moment.agent.waited:
            return None
        # One more program in the command may be the cure.
        if label(action) not in block.labels or _programs(moment) > block.programs:
            return None
        block.tries += 1
        if not block.tries % _LET_THROUGH_EVERY:
            return None
        text = "refuse-dead-end"
        return Objection(
            self.name, text, _SAME_ERROR, block.count, block.evidence, may_stop=False, predicts=False, is_final=True
        )

    def after(self, moment: Aftermath) -> Objection | None:
        notes, action, outcome = moment.agent.notes_of(DeadEnds), moment.action, moment.outcome
        notes.is_stop_due = False
        if not outcome.failed and action.command and action.command.does_nothing():
            return self._count_no_op(notes, moment)
        notes.no_ops = 0
        if outcome.failed:
            return None if action.sleep or moment.expects_change else self._hit(notes, moment)
        notes.errors_in_a_row = 0
        is_read = action.role in roles.READING
        if (notes.block and label(action) in notes.block.labels) or (moment.is_change and not is_read):
            notes.block, notes.walls = None, {}
        return self._hit(notes, moment) if is_read and moment.is_news and not action.sleep else None

    def _hit(self, notes: DeadEnds, moment: Aftermath) -> Objection | None:
        outcome, key = moment.outcome, moment.action.key
        lines = outcome.likeness.without_echoes(_echoes(moment))
        result = outcome.likeness.digest_of(lines)
        wall = notes.walls.get(result) or Wall()
        if outcome.failed:
            earlier = notes.errors_in_a_row if notes.last_error == result else 0
            notes.last_error, notes.errors_in_a_row = result, earlier + (moment.message != wall.last_message)
        count, evidence, question = wall.count, wall.evidence, wall.question
        if count and not outcome.failed:
            question = _question(moment, sum(map(len, lines)))
            if question is None or wall.question not in (None, question):
                count, evidence = 0, ()
        # The calls of one message were all written before the model saw the first of their results.
        is_new_try = key != wall.last_key and moment.message != wall.last_message
        is_probing = outcome.failed and _is_probing(moment, wall)
        if is_new_try:
            wall = Wall(count + 1, cite(evidence, moment.call_id), key, moment.message, question, outcome.digest)
            remember(notes.walls, result, wall, _MAX_WALLS)
        if not count:
            return None
        if outcome.failed and errors.is_incurable(outcome.text):
            _note_block(notes, result, wall, moment)
        patience = _PROBING if is_probing else 1
        notes.is_stop_due = outcome.failed and notes.errors_in_a_row >= patience * self.limits["stop_at"]
        due = patience * self.limits["remind_failures_at" if outcome.failed else "remind_answers_at"]
        if not is_new_try or not _is_due(wall.count, due):
            return None
        reason = _SAME_ERROR if outcome.failed else _SAME_ANSWER
        return Objection(self.name, "remind-dead-end", reason, wall.count, evidence)

    def _count_no_op(self, notes: DeadEnds, moment: Aftermath) -> Objection | None:
        earlier = notes.no_op_evidence if notes.no_ops else ()
        notes.no_ops += 1
        notes.no_op_evidence = cite(earlier, moment.call_id)
        if not _is_due(notes.no_ops, self.limits["remind_no_ops_at"]):
            return None
        return Objection(self.name, "remind-no-op", _NO_OPS, notes.no_ops, earlier)


def _echoes(moment: Aftermath) -> list[str]:
    """Records that differ only in the id that was asked for are no wall, so from an answer only free text goes."""
    action = moment.action
    if moment.outcome.failed:
        given = " ".join(action.echoes())
        # An error may name one part of an argument, such as a column of a query.
        return action.echoes() + [name for name in _QUOTED.findall(moment.outcome.text[:_OPENING]) if name in given]
    echoed = [step.words[1:] for step in action.command.steps if step.program == "echo"] if action.command else []
    return [echo for echo in action.echoes() if " " in echo] + [word.strip("'\"") for words in echoed for word in words]


def _is_probing(moment: Aftermath, wall: Wall) -> bool:
    text, action = moment.outcome.text, moment.action
    if not text:  # as `test -f` and `which` fail
        return action.command is not None and action.command.main_words()[:1] in (
            ["test"],
            ["["],
            ["which"],
            ["command"],
        )
    if moment.outcome.digest == wall.last_result and _QUOTED.search(text[:_OPENING]):
        return False  # It is one and the same thing that is not there.
    return errors.is_not_there(text) and not errors.is_incurable(text) and action.role != roles.EDIT


def _question(moment: Aftermath, length: int) -> str | None:
    """What reads must share for their equal answer to count, or None for an answer that proves nothing."""
    answer, command = moment.outcome.text, moment.action.command
    if not answer or status.is_nothing_found(answer):
        return None
    if length >= _LONG_ANSWER:
        return ""
    # Many things have the same short answer, so it counts only where nothing but the spelling changed.
    if not command or len(command.steps) != 1:
        return None
    program, *words = command.main_words()
    operands = [word for word in words if word[0] != "-" and word not in (".", "HEAD")][program == "git" :]
    # An operand that the answer itself names only narrows the same question.
    return digest_text(" ".join((program, *(word for word in operands if word not in answer))))


def _note_block(notes: DeadEnds, error: str, wall: Wall, moment: Aftermath) -> None:
    block = notes.block = notes.block if notes.block and notes.block.error == error else Block(error)
    block.labels = sorted({*block.labels[:_MAX_LABELS], label(moment.action)})
    block.count, block.evidence, block.programs = wall.count, wall.evidence, _programs(moment)
    block.changes, block.waited = moment.history.changes, moment.agent.waited


def _is_due(count: int, first: int) -> bool:
    return count in (first, 2 * first, 6 * first)


def _programs(moment: Moment) -> int:
    return len(moment.action.command.steps) if moment.action.command else 0
