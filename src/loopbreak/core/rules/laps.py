"""Steps that are new to the letter, but only go over old ground."""

from __future__ import annotations

from loopbreak.core.reading import roles
from loopbreak.core.rules.counting import ONE_MORE, ONE_MORE_WITH_PATIENCE, Sighting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.moment import AfterCall

# To read something again after one or two compactions is to get one's bearings.
_OFTEN_READ = 4


def lap(call: AfterCall) -> Sighting | None:
    familiar = call.familiar
    if not (familiar.lap or familiar.words) or is_advance(call):
        return None
    is_short = familiar.lap is not None and familiar.lap.is_short
    if not call.is_news or (call.outcome.failed and is_short):
        return None  # Old results and one error after another have detectors of their own.
    if _is_lap(call):
        return ONE_MORE if is_short and not call.is_waiting else ONE_MORE_WITH_PATIENCE
    # It is said again in other words, or asked again and answered in other words.
    return ONE_MORE if (familiar.words and familiar.words.are_reworded) or not call.is_first_try else None


def is_advance(call: AfterCall) -> bool:
    if not call.is_news:
        return False
    if call.since.paused or call.since.forgotten or call.outcome.is_exact:
        return True
    words = call.familiar.words
    return not (_is_lap(call) or (words and words.follow_same_tool and words.are_mostly_old))


def _is_lap(call: AfterCall) -> bool:
    """A batch over numbered items makes laps too. The signs of a loop are failures, and ids that it makes itself."""
    familiar = call.familiar
    if familiar.lap is None:
        return False
    return not call.is_first_try or familiar.lap.uses_fresh_id or familiar.follows_failure or call.outcome.failed


def same_call(call: AfterCall) -> Sighting | None:
    """The last resort, whatever the results."""
    if not call.familiar.is_same_call or call.is_waiting or (call.since.stateful and call.entry.streak.count > 1):
        return None
    return Sighting(call.key)


def ends_row(call: AfterCall) -> bool:
    return call.is_waiting or not call.familiar.is_same_call


def start(call: AfterCall) -> Sighting | None:
    if not _is_left_running(call):
        return None
    # Once a job has reported, it may be this one that has ended.
    return Sighting(f"{call.key} {call.history.outside_news}")


def may_have_seen_job_end(call: AfterCall) -> bool:
    return not _is_left_running(call) and (call.action.role != roles.POLL or call.is_change)


def _is_left_running(call: AfterCall) -> bool:
    command = call.action.command
    return command is not None and not call.outcome.failed and (command.background or not call.outcome.is_known)


def old_page(call: AfterCall) -> Sighting | None:
    """Where input gets a bare acknowledgement, the look that follows it shows the page."""
    is_old_look = call.familiar.follows_bare_input and call.action.role in roles.READING and not call.is_news
    if not (call.familiar.shows_old_page or is_old_look):
        return None
    return None if call.is_waiting or call.entry.streak.count > 2 else ONE_MORE


def shows_something_new(call: AfterCall) -> bool:
    if call.familiar.shows_old_page is not None:
        return not call.familiar.shows_old_page
    return call.is_news and call.action.role != roles.INPUT and not call.is_waiting


def covered_read(call: AfterCall) -> Sighting | None:
    if call.since.forgotten and not call.since.changed and call.entry.equal_results >= _OFTEN_READ:
        return ONE_MORE  # It is read after each compaction.
    return ONE_MORE if call.familiar.is_covered and call.is_news and not call.is_waiting else None


def ends_rereading(call: AfterCall) -> bool:
    if call.agent.compactions >= _OFTEN_READ - 1 and call.action.role in roles.READING:
        return False  # Each time, the rereading is likely to end in one new look.
    return call.is_news and not call.familiar.is_covered
