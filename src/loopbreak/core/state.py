"""What we remember of a conversation: digests, counts, times and labels. `history.py` explains and writes it."""

from __future__ import annotations

from loopbreak.core.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import ClassVar, TypeVar

    from loopbreak.core.verdicts import Grade

    CallId = str | int
    Evidence = Sequence[CallId]
    Tallies = dict[str, dict[str, "Tally"]]  # by detector, and then by what it counts
    Notes = TypeVar("Notes", bound="Stored")

MAX_AGE = 2 * 3600
MAX_ENTRIES = 400
MAX_AGENTS = 1000
MAX_CALL_IDS = 256
MAX_FILES = 64
MAX_EVIDENCE = 5
MAIN_AGENT = ""


class Stored(Record):
    """A part of the history. The names of its class and fields are stored, and a new field needs a default.

    A field that has its default is left out, so a default must never change.
    """

    kinds: ClassVar[dict[str, type[Stored]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if Stored.kinds.setdefault(cls.__name__, cls) is not cls:
            raise TypeError(f"two stored records are named {cls.__name__}")


class Noted(Stored):
    """Detectors may keep notes here, each in a record of its own. The notes last as long as this record does."""

    notes: Mapping[str, Stored] = {}

    def notes_of(self, kind: type[Notes]) -> Notes:
        notes = self.notes.get(kind.__name__)
        if not isinstance(notes, kind):
            self.keep_notes(notes := kind())
        return notes

    def keep_notes(self, notes: Stored) -> None:
        self.notes = {**self.notes, type(notes).__name__: notes}

    def find_notes(self, kind: type[Notes]) -> Notes | None:
        notes = self.notes.get(kind.__name__)
        return notes if isinstance(notes, kind) else None


class Counters(Stored):
    """The counters of the history and of one agent, as they stood at some moment."""

    results: int = 0
    results_of_others: int = 0
    changes: int = 0
    edits: int = 0
    new_edits: int = 0
    old_writes: int = 0
    news: int = 0
    waited: float = 0.0
    pauses: int = 0
    compactions: int = 0
    place: str = ""


class Tally(Stored):
    """How often one thing has happened, and what we have said about it. Every detector counts in these."""

    count: int = 0
    evidence: Evidence = ()
    agent: str = ""  # who added to it last
    message: int = 0  # and in which of its messages
    reminders: int = 0
    reminded_at: int = 0  # the count at the latest reminder
    refused_at: int = 0  # and at the latest refusal

    def add(self, call: CallId, message: int, agent: str | None = None) -> None:
        self.count += 1
        self.evidence = (*self.evidence[1 - MAX_EVIDENCE :], call)
        self.agent = agent or MAIN_AGENT
        self.message = message


class Streak(Tally):
    """Equal failures with no change in between, or equal successes with no news in between."""

    began: float = 0.0
    hasty_tries: int = 1  # since the last try that had any reason to expect another result
    tries_since_wait: int = 1
    excuses: Sequence[str] = ()  # what has each earned it one more try, such as the digest of a file's name
    label: str | None = None  # of the step that fails


class OldSteps(Tally):
    """Calls in a row that brought no news."""

    only_call: str | None = None  # the key that all of them have, if they are one call
    follows_read: bool = False  # the latest that could be predicted only read


class Entry(Stored):
    """One call of one agent, however often it ran."""

    streak: Streak = Streak()
    counters: Counters = Counters()  # when it last ended
    ended: float = 0.0
    role: str = ""
    result: str = ""
    known_results: str = ""  # its recent different results, joined
    failed: bool = False
    error_class: str | None = None
    denied: bool = False  # its repeated error says that the call is not allowed
    equal_results: int = 0  # in a row, whatever happened in between
    variations: int = 0  # how often its result differed with no change in between
    waits: bool = False  # its result says that something has not finished, or it blocked for long
    moved: bool = False  # it moved the state itself before its last step
    was_refused: bool = False  # as a likely loop, and has not run since
    page_before: str = ""  # for input: the page on which it was last given


class Ticket(Stored):
    """A call that was let through and has no result yet."""

    call_id: CallId = 0
    key: str = ""
    message: int = 0
    began: float = 0.0
    results: int = 0  # the history's count when it began
    alterations: int = 0  # likewise
    may_write: bool = False
    file_before: str | None = None
    copies: int = 1  # equal calls without ids share one ticket


class Settled(Stored):
    """A call id that was counted or refused, and must not count again."""

    batch: str | None = None
    refused: bool = False
    key: str | None = None


class WholeOutput(Stored):
    """A call whose `head` or `tail` cut nothing off. Any other that lets as many lines through is the same call."""

    key: str
    lines: int


class Alert(Stored):
    """What is stuck, as the agent's latest verdict saw it."""

    rule: str
    key: str
    label: str
    reason: str
    count: int
    text: str
    evidence: Evidence
    error_class: str | None = None
    grade: Grade | None = None
    detector: str = ""
    enforced_at_news: int | None = None  # the agent's count of news then, if it came in enforce mode


class Agent(Noted):
    calls: int = 0  # bookkeeping too
    results: int = 0
    news: int = 0
    waited: float = 0.0  # seconds slept or polled
    pauses: int = 0  # idle minutes, and calls that blocked for long
    active: float | None = None  # when it last did something
    awaits_model: bool = False  # its latest event was a result or a prompt, so the model is at work
    compactions: int = 0  # those that followed news
    has_news_since_compaction: bool = False
    place: str = ""  # the digest of the directory or open file that it last moved to
    page: str = ""  # the digest of the page that its latest input showed
    batch: str | None = None
    message: int = 0  # the number of its latest model message
    reminded_in_message: int = 0
    refused_in_message: int = 0
    refused_messages: int = 0  # with a proven refusal, since its latest new success
    old_steps: OldSteps | None = None
    refused_calls: Sequence[str] = ()  # the keys of the latest calls in those
    news_at_refusal: int = 0
    stopped: bool = False
    alert: Alert | None = None
    failing_call: str | None = None  # the key of the latest that failed again, with no reason to expect otherwise
    tallies: Tallies = {}
    entries: dict[str, Entry] = {}
    tickets: dict[str, Ticket] = {}
    settled: dict[str, Settled] = {}
    whole_outputs: dict[str, WholeOutput] = {}  # by the command without its closing `head` or `tail`
    unread: dict[str, bool] = {}  # files that a failed edit named: whether the first read is still to come


class History(Noted):
    calls: int = 0
    bookkeeping_calls: int = 0  # among those
    results: int = 0
    began: float | None = None
    pruned: float = 0.0
    changes: int = 0
    edits: int = 0  # successful ones, old ones too
    new_edits: int = 0  # those that were news, by the shell too
    old_writes: int = 0  # calls that succeeded with no news, but may have written
    wrote_at: float = 0.0
    jobs: int = 0  # running in the background
    jobs_may_write: bool = False
    outside_news: int = 0  # jobs that ended, a person's answers, and whatever else we could not look into
    tallies: Tallies = {}  # of all agents together
    agents: dict[str, Agent] = {}
    conversation: Noted | None = None  # the only part that outlasts the turn

    def conversation_notes(self, kind: type[Notes]) -> Notes:
        self.conversation = self.conversation or Noted()
        return self.conversation.notes_of(kind)

    @property
    def alterations(self) -> int:
        return self.changes + self.edits

    def counters(self, agent: Agent) -> Counters:
        now = Counters()
        now.results, now.results_of_others = self.results, self.results - agent.results
        now.changes, now.old_writes = self.changes, self.old_writes
        now.edits, now.new_edits = self.edits, self.new_edits
        now.news, now.waited, now.pauses = agent.news, agent.waited, agent.pauses
        now.compactions, now.place = agent.compactions, agent.place
        return now
