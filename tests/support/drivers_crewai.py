"""The shared suite's agent on CrewAI. It runs in CrewAI's own environment."""

import contextlib

from crewai import LLM, Agent, Crew, Task
from crewai.hooks.dispatch import InterceptionPoint, scoped_hooks
from crewai.tools import tool
from crewai.utilities import agent_utils

from loopbreak import LoopStopped
from loopbreak.frameworks.crewai import guard
from support.framework_world import Driver, Outcome, user

# CrewAI ends a task after five equal calls in a row. The shared suite is about what loopbreak does.
agent_utils.MAX_REPEATED_TOOL_CALLS = 1000


class CrewAI(Driver):
    def build(self):
        self.llm = LLM(
            model=self.model.name, provider="openai", api_key="dummy", base_url=self.model.url, max_retries=0
        )

    def start(self, crew):
        return crew.kickoff()

    def ask(self, context):
        return context.tool_name not in self.world.reviewed or next(self.world.approvals)

    def run(self, prompt, earlier=None):
        """A task has no earlier messages, so a hook puts them in, and the bare prompt that names the script."""

        def go_on(context):
            if context.executor and context.iterations == 0:
                context.messages[:] = [*(earlier.history if earlier else ()), user(prompt)]

        tools = [tool(each) for each in self.world.tools()]
        agent = Agent(role="worker", goal="work", backstory="none", llm=self.llm, tools=tools, max_iter=60)
        crew = Crew(agents=[agent], tasks=[Task(description=prompt, expected_output="an answer", agent=agent)])
        hooks = {InterceptionPoint.PRE_MODEL_CALL: [go_on], InterceptionPoint.PRE_TOOL_CALL: [self.ask]}
        try:
            with scoped_hooks(hooks), contextlib.nullcontext() if self.options is None else guard(**self.options):
                self.answer = self.start(crew).raw
        except LoopStopped as stopped:
            return Outcome(stopped.verdict, stopped.messages)
        return Outcome(None, list(agent.agent_executor.messages))


DRIVERS = {"CrewAI": lambda *args: CrewAI(*args, variant="")}
