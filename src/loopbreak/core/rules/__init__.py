"""One module for each rule. Where two object to the same call, the earlier in this list speaks."""

from loopbreak.core.rules.budget import Budget
from loopbreak.core.rules.call_limit import CallLimit
from loopbreak.core.rules.chant import Chant
from loopbreak.core.rules.dead_end import DeadEnd
from loopbreak.core.rules.duplicate_batch import DuplicateBatch
from loopbreak.core.rules.flip_flop import FlipFlop
from loopbreak.core.rules.fruitless_edits import FruitlessEdits
from loopbreak.core.rules.idle_turns import IdleTurns
from loopbreak.core.rules.no_progress import NoProgress
from loopbreak.core.rules.redelegation import Redelegation
from loopbreak.core.rules.repeated_failure import RepeatedFailure
from loopbreak.core.rules.repeated_result import RepeatedResult
from loopbreak.core.rules.rule import Rule

RULES: tuple[type[Rule], ...] = (
    Budget,
    CallLimit,
    Chant,
    IdleTurns,
    Redelegation,
    FlipFlop,
    RepeatedFailure,
    DuplicateBatch,
    RepeatedResult,
    NoProgress,
    DeadEnd,
    FruitlessEdits,
)
