"""A model's reply as the rules see it."""

from __future__ import annotations

from loopbreak.core.lazy import pattern
from loopbreak.core.reading import sketches
from loopbreak.core.reading.chants import grade_of_chant
from loopbreak.core.reading.fingerprints import short_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.events import Reply
    from loopbreak.core.verdicts import Grade

_READ_LIMIT = 20_000
_SENTENCE_END = pattern(r"[.!?\n。\uff01\uff1f](?:(?<![.!?])|\s)")  # Done. Next


class Speech:
    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.batch = None if reply.batch is None else str(short_id(reply.batch))
        # Such a reply tells only that the model has finished.
        self.is_empty = not (reply.text or reply.thinking) and reply.tokens is None and reply.cost is None
        grades = (grade_of_chant(reply.text), grade_of_chant(reply.thinking))
        self.chant: Grade | None = "proven" if "proven" in grades else grades[0] or grades[1]
        self.sentences = _sentences(reply.text[-_READ_LIMIT:]) if reply.text and not self.chant else {}


def _sentences(text: str) -> dict[str, int]:
    """The length of each different sentence, in bytes, so that a dense script counts for what it says."""
    lines = "\n".join(filter(None, map(str.strip, _SENTENCE_END.split(text))))
    sentences = lines.encode("utf-8", "surrogatepass").split(b"\n") if lines else []
    return dict(zip(sketches.of_pieces(sentences).split(), map(len, sentences)))
