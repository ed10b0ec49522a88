"""Which detectors to ask at each stage of a call. Most do something at one stage alone."""

from __future__ import annotations

from functools import lru_cache

from loopbreak.core.rules.counting import Counting
from loopbreak.core.rules.detector import Detector

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from loopbreak.core.rules.counting import Row


class ByStage:
    def __init__(self, detectors: Sequence[Detector], rows: Sequence[Row]) -> None:
        def at(stage: str) -> list[Detector]:
            return [each for each in detectors if getattr(type(each), stage) is not getattr(Detector, stage)]

        self.before, self.let_through, self.ran_unasked = at("before"), at("let_through"), at("ran_unasked")
        self.ended, self.after, self.between_calls = at("ended"), at("after"), at("between_calls")
        self.counting = Counting(rows)


@lru_cache(maxsize=32)  # A host makes an engine for each event.
def by_stage(detectors: tuple[Detector, ...], rows: tuple[Row, ...]) -> tuple[ByStage, ByStage, ByStage]:
    """For work, for bookkeeping, and for a call that was left running."""

    def those_with(flag: str) -> ByStage:
        return ByStage([each for each in detectors if getattr(each, flag)], [row for row in rows if getattr(row, flag)])

    return ByStage(detectors, rows), those_with("sees_bookkeeping"), those_with("sees_background")
