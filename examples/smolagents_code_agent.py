"""smolagents' CodeAgent, whose model calls tools from the code that it writes.

Needs: pip install . "smolagents[openai]"
"""

import stuck_model
from smolagents import CodeAgent, LogLevel, OpenAIModel, tool

from loopbreak import LoopStopped
from loopbreak.frameworks.functions import Turn, guarded

stuck_model.start()  # Leave this out to use a real model.
settings = {"model": OpenAIModel("gpt-4o"), "verbosity_level": LogLevel.OFF}


@tool
@guarded
def deploy(service: str) -> str:
    """Deploy a service.

    Args:
        service: Its name.
    """
    print("deploying", service)
    raise FileNotFoundError("config.yaml not found")


def check(step):
    if reminder := turn.check():
        step.observations = f"{step.observations or ''}\n\n{reminder}"


agent = CodeAgent([deploy], step_callbacks=[check], executor_kwargs={"timeout_seconds": None}, **settings)
try:
    with Turn() as turn:
        print(agent.run("Deploy the web service."))
except LoopStopped as stopped:
    print("stopped:", stopped.verdict.reason)
