"""Runs a scripted agent under OpenInference's instrumentation, and prints its spans.

The arguments are the framework, and what the tool does: "raises", "errs" or "works".
"""

import json
import sys

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

FRAMEWORK, BEHAVIOUR = sys.argv[1:]
TRIES = 8
MODEL, TOKENS = "gpt-4o", {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
stock = iter(("ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple"))


def next_order(shop: str) -> str:
    """Takes the next order off the queue."""
    if BEHAVIOUR == "raises":
        raise PermissionError("403 Forbidden")
    return "Error: 403 Forbidden" if BEHAVIOUR == "errs" else f"One {next(stock)} table"


def run_langchain(provider):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from openinference.instrumentation.langchain import LangChainInstrumentor

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    LangChainInstrumentor().instrument(tracer_provider=provider)
    calls = [{"name": "next_order", "args": {"shop": "north"}, "id": f"call_{'abcdefgh'[at]}"} for at in range(TRIES)]
    replies = [AIMessage("Looking.", tool_calls=[call], usage_metadata=TOKENS) for call in calls]
    model = Scripted(messages=iter([*replies, AIMessage("I give up. " * 400)]))
    agent = create_agent(model, [next_order], middleware=[ToolRetryMiddleware(max_retries=0)])
    agent.invoke({"messages": [("user", "Work through the orders.")]})


def run_agents_sdk(provider):
    import httpx2 as httpx
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool
    from openai import AsyncOpenAI
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    # This takes the place of the SDK's own exporter.
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)
    call = {"type": "function_call", "name": "next_order", "arguments": json.dumps({"shop": "north"})}
    words = {"type": "output_text", "text": "I give up. " * 400, "annotations": []}
    answer = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [words]}
    items = iter([*({**call, "call_id": f"call_{'abcdefgh'[at]}"} for at in range(TRIES)), answer])
    usage = {
        **TOKENS,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }

    def respond(request):
        return httpx.Response(200, json={"id": "r", "model": MODEL, "output": [next(items)], "usage": usage})

    client = AsyncOpenAI(api_key="dummy", http_client=httpx.AsyncClient(transport=httpx.MockTransport(respond)))
    agent = Agent("clerk", model=OpenAIResponsesModel(MODEL, client), tools=[function_tool(next_order)])
    Runner.run_sync(agent, "Work through the orders.")


if __name__ == "__main__":
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
    {"langchain": run_langchain, "agents-sdk": run_agents_sdk}[FRAMEWORK](provider)
