"""deepagents, whose default subagent needs the middleware too.

Needs: pip install ".[langchain]" deepagents langchain-openai
"""

import stuck_model
from deepagents import create_deep_agent
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT

from loopbreak.frameworks.langchain import LoopbreakMiddleware

stuck_model.start()  # Leave this out to use a real model.


def deploy(service: str) -> str:
    """Deploy a service."""
    print("deploying", service)
    return "Error: config.yaml not found"


def tell(verdict):
    if verdict.action == "stop":
        print("stopped:", verdict.reason)


hooks = LoopbreakMiddleware(on_verdict=tell)
subagent = {**GENERAL_PURPOSE_SUBAGENT, "middleware": [hooks]}
agent = create_deep_agent("openai:gpt-5", [deploy], middleware=[hooks], subagents=[subagent])

agent.invoke({"messages": [{"role": "user", "content": "Deploy the web service."}]})
