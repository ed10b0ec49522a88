"""Runs a stuck, guarded agent under OpenInference's instrumentation, and prints the verdicts on its spans."""

import asyncio
import json
import sys

import stuck_model
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from loopbreak.stores import SQLiteStore

PROMPT = {"messages": [("user", "Deploy.")]}
# With a store, async code judges in another thread.
OPTIONS = {"stop_text": "Sorry.", "store": SQLiteStore(), "conversation": "ticket-7"}


def deploy(service: str) -> str:
    """Deploy a service."""
    return "Error: config.yaml not found"


def langchain_runs(provider):
    from langchain.agents import create_agent
    from openinference.instrumentation.langchain import LangChainInstrumentor

    from loopbreak.frameworks.langchain import LoopbreakMiddleware

    LangChainInstrumentor().instrument(tracer_provider=provider)
    agent = create_agent("openai:gpt-5", [deploy], middleware=[LoopbreakMiddleware(**OPTIONS)])
    yield agent.invoke(PROMPT)
    yield asyncio.run(agent.ainvoke(PROMPT))


def agents_sdk_runs(provider):
    import agents
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    from loopbreak.frameworks.openai_agents import guard

    # This takes the place of the SDK's own exporter.
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)
    agents.set_tracing_disabled(False)
    yield agents.Runner.run_sync(guard(agents.Agent("worker", tools=[agents.function_tool(deploy)]), **OPTIONS), "Go.")


if __name__ == "__main__":
    stuck_model.start()
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for _ in {"langchain": langchain_runs, "agents-sdk": agents_sdk_runs}[sys.argv[1]](provider):
        events = [event for span in exporter.get_finished_spans() for event in span.events]
        print(json.dumps([event.attributes["loopbreak.action"] for event in events]))
        exporter.clear()
