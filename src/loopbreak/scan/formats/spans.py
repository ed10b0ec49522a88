"""OpenTelemetry GenAI spans. A trace is a run.

Exporters write spans as they end, or in no order at all, so they are sorted first: in a nameless temporary database,
which stays in memory until it grows large.
"""

import json
import sqlite3
from itertools import groupby

from loopbreak.core.events import Result
from loopbreak.scan.dialects import ANY_AGENT
from loopbreak.scan.formats.span_layouts import Span, first, is_span, span_of
from loopbreak.transcripts.events import RecordedCall, Usage
from loopbreak.transcripts.fields import Recent
from loopbreak.transcripts.reader import Reader
from loopbreak.transcripts.recording import Recording
from loopbreak.wire.content import text_of
from loopbreak.wire.fields import Fields, flag, parsed, text, total

# The convention's own attribute, then what instrumentations wrote before there was one.
_NAME_KEYS = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_ARGUMENT_KEYS = (
    "gen_ai.tool.call.arguments", "gen_ai.tool.args", "gen_ai.tool.arguments", "gen_ai.tool.input", "tool_arguments",
    "gcp.vertex.agent.tool_call_args", "ai.toolCall.args", "traceloop.entity.input", "input.value",
)  # fmt: skip
_RESULT_KEYS = (
    "gen_ai.tool.call.result", "gen_ai.tool.result", "gen_ai.tool.output", "gen_ai.output", "tool_response",
    "gcp.vertex.agent.tool_response", "ai.toolCall.result", "traceloop.entity.output", "output.value",
)  # fmt: skip
_KIND_KEYS = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind", "ai.operationId")
_TOOL, _AGENT, _MODEL = "tool", "agent", "model"
_KINDS = {
    **dict.fromkeys(("execute_tool", "tool", "ai.toolcall"), _TOOL),
    **dict.fromkeys(("invoke_agent", "agent"), _AGENT),
    **dict.fromkeys(("chat", "text_completion", "generate_content", "call_llm", "llm"), _MODEL),
}
_MAX_ANCESTORS = 64
_SCHEMA = """
create table traces (trace text primary key);
create table spans (trace text, id text, parent text, kind text, tool text, start real, line integer, facts text,
                    primary key (trace, id));
"""
_IN_ORDER = """
select spans.rowid, trace from spans join traces using (trace) where kind != ''
order by traces.rowid, start, spans.rowid
"""


class Spans(Reader):
    title = "OpenTelemetry GenAI spans"
    format = "opentelemetry"
    profile = ANY_AGENT
    reads_whole_file = True

    def __init__(self, recording: Recording, header: Fields) -> None:
        super().__init__(recording, header)
        self._spans = sqlite3.connect("")
        self._spans.executescript(_SCHEMA)

    @staticmethod
    def recognises(record: Fields) -> bool:
        return is_span(record)

    def read(self, record: Fields) -> None:
        if not is_span(record):
            self.recording.skip(text(record.get("type")))
            return
        span = span_of(record)
        kind = _kind(span)
        facts = _tool_facts(span) if kind == _TOOL else _tokens(span.attributes)
        # As JSON, since SQLite takes no lone surrogates.
        names = [json.dumps(name) for name in (span.trace, span.id, span.parent)]
        row = (*names, kind, json.dumps(_tool_name(span)), span.start, self.recording.line, json.dumps(facts))
        self._spans.execute("insert or ignore into traces values (?)", names[:1])
        self._spans.execute("insert or ignore into spans values (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def finish(self) -> None:
        found = False
        for trace, rows in groupby(self._spans.execute(_IN_ORDER), key=lambda row: row[1]):
            found = True
            batches: Recent[str | None, int] = Recent()
            main_agent = None
            for row, _ in rows:
                main_agent = self._replay(trace, row, batches, main_agent)
            self.recording.end_run(json.loads(trace), self.format)
        self._spans.close()
        if not found:
            self.recording.warn("none of these spans is a GenAI span")

    def _replay(self, trace: str, row: int, batches: Recent[str | None, int], main_agent: str | None) -> str | None:
        """Gives the id of the trace's first agent span, once that is known."""
        query = "select id, parent, kind, tool, start, line, facts from spans where rowid = ?"
        span_id, parent, kind, tool, start, line, facts = self._spans.execute(query, (row,)).fetchone()
        if kind == _AGENT:
            return main_agent or str(span_id)
        agent, outer_tool = self._ancestors(trace, parent)
        agent = None if agent == main_agent else agent
        self.recording.move_to(line, 0)
        if kind == _MODEL:
            batches[agent] = row
            if tokens := json.loads(facts):
                self.recording.add(Usage(agent, row, tokens))
        # Two instrumentations may each wrap the one call in a span.
        elif outer_tool != tool:
            args, is_opaque, output, failed, duration = json.loads(facts).values()
            call = RecordedCall(
                json.loads(tool), args, agent=agent, batch=batches.get(agent), t=start, is_opaque=is_opaque
            )
            call.result = None if output is None else Result(output, failed, duration=duration)
            if call.result is None and not call.is_opaque:
                self.recording.lacks_result()
            self.recording.add(call)
        return main_agent

    def _ancestors(self, trace: str, parent: str) -> tuple[str | None, str | None]:
        """The nearest agent span above, and the tool of the nearest tool span on the way there."""
        outer_tool = None
        for _ in range(_MAX_ANCESTORS):
            query = "select parent, kind, tool from spans where trace = ? and id = ?"
            above = self._spans.execute(query, (trace, parent)).fetchone()
            if above is None:
                break
            if above[1] == _AGENT:
                return parent, outer_tool
            parent, outer_tool = above[0], outer_tool or (above[2] if above[1] == _TOOL else None)
        return None, outer_tool


def _kind(span: Span) -> str:
    kind = _KINDS.get((text(first(span.attributes, _KIND_KEYS)) or span.name.partition(" ")[0]).lower())
    if kind == _TOOL or (not kind and "gen_ai.tool.name" in span.attributes):
        # Google's kit adds a span for the sum of a message's calls.
        return "" if _tool_name(span).startswith("(merged") else _TOOL
    return kind or (_MODEL if "gen_ai.request.model" in span.attributes else "")


def _tool_name(span: Span) -> str:
    return text(first(span.attributes, _NAME_KEYS)) or span.name.removeprefix("execute_tool ")


def _tool_facts(span: Span) -> Fields:
    args, result = first(span.attributes, _ARGUMENT_KEYS), first(span.attributes, _RESULT_KEYS)
    # With content capture off, some instrumentations write a placeholder for both.
    is_opaque = args in (None, "<redacted>", "__REDACTED__") or args == result == "{}"
    failed = True if span.error is not None else flag(parsed(result).get("isError"))
    output = span.error or (None if result is None else text_of(result))
    return {"args": args, "is_opaque": is_opaque, "output": output, "failed": failed, "duration": span.duration}


def _tokens(attributes: Fields) -> int:
    names = (("input_tokens", "output_tokens"), ("prompt_tokens", "completion_tokens"))
    return max(total(attributes, *(f"gen_ai.usage.{name}" for name in pair)) for pair in names)
