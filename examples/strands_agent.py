"""Strands Agents.

Needs: pip install ".[strands]" "strands-agents[openai]"
"""

import stuck_model
from strands import Agent, tool
from strands.models.openai import OpenAIModel

from loopbreak.frameworks.strands import LoopbreakHooks, stop_verdict

stuck_model.start()  # Leave this out to use a real model.
model = OpenAIModel(model_id="gpt-5", stream=False)


@tool
def deploy(service: str) -> str:
    """Deploy a service."""
    print("deploying", service)
    raise FileNotFoundError("config.yaml not found")


agent = Agent(model=model, tools=[deploy], hooks=[LoopbreakHooks()], callback_handler=None)
result = agent("Deploy the web service.")
if verdict := stop_verdict(result):
    print("stopped:", verdict.reason)
