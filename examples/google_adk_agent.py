"""Google's Agent Development Kit.

Needs: pip install ".[google-adk]" anthropic
"""

import asyncio

import stuck_model
from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.runners import InMemoryRunner

from loopbreak.frameworks.google_adk import LoopbreakPlugin, stop_verdict

stuck_model.start()  # Leave this out to use a real model.


def deploy(service: str) -> dict:
    """Deploy a service."""
    print("deploying", service)
    return {"status": "error", "message": "config.yaml not found"}


agent = LlmAgent(name="operator", model=AnthropicLlm(model="claude-opus-4-6"), tools=[deploy])

runner = InMemoryRunner(app=App(name="operations", root_agent=agent, plugins=[LoopbreakPlugin()]))
events = asyncio.run(runner.run_debug("Deploy the web service.", quiet=True))
if verdict := stop_verdict(events[-1]):
    print("stopped:", verdict.reason)
