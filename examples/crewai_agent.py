"""CrewAI.

Needs: pip install ".[crewai]"
"""

import stuck_model
from crewai import Agent, Crew, Task
from crewai.tools import tool

from loopbreak import LoopStopped
from loopbreak.frameworks.crewai import guard

stuck_model.start()  # Leave this out to use a real model.


@tool
def deploy(service: str) -> str:
    """Deploy a service."""
    print("deploying", service)
    raise FileNotFoundError("config.yaml not found")


agent = Agent(role="Operator", goal="Run our services", backstory="On call", llm="openai/gpt-4o", tools=[deploy])
crew = Crew(agents=[agent], tasks=[Task(description="Deploy the web service.", expected_output="Status", agent=agent)])

try:
    with guard():
        print(crew.kickoff())
except LoopStopped as stopped:
    print("stopped:", stopped.verdict.reason)
