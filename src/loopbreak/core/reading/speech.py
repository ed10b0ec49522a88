"""A model's reply as the rules see it."""

from __future__ import annotations

from loopbreak.core.lazy import pattern
from loopbreak.core.reading import sketches
from loopbreak.core.reading.chants import ends_in_chant
from loopbreak.core.reading.fingerprints import short_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopbreak.core.events import Reply

_READ_LIMIT = 20_000
_SENTENCE_END = pattern(r"[.!?]\s|[\n。\uff01\uff1f]")  # Done. Next


class Speech:
    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.batch = None if reply.batch is None else str(short_id(reply.batch))
        self.is_chant = ends_in_chant(reply.text) or ends_in_chant(reply.thinking)
        parts = [] if self.is_chant else _SENTENCE_END.split(reply.text[-_READ_LIMIT:])
        sentences = [part.strip().encode("utf-8", "surrogatepass") for part in parts]
        # The length of each different sentence, in bytes, so that a dense script counts for what it says.
        self.sentences = {sketches.mark(sentence): len(sentence) for sentence in sentences if sentence}
