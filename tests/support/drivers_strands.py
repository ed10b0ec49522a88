"""The shared suite's agent on Strands. It runs in Strands's own environment."""

import functools

import openai
from strands import Agent, hooks, tool
from strands.models.openai import OpenAIModel

from loopbreak.frameworks.strands import LoopbreakHooks, stop_verdict
from support.framework_world import DENIAL, Driver, Outcome, wait


@functools.cache
def _client():
    return openai.AsyncOpenAI(api_key="dummy", base_url="http://127.0.0.1:1", max_retries=0)


class Approvals:
    def __init__(self, world):
        self._world = world

    def register_hooks(self, registry):
        registry.add_callback(hooks.BeforeToolCallEvent, self.ask)

    def ask(self, event):
        if event.tool_use["name"] in self._world.reviewed and not event.cancel_tool and event.interrupt("Yes?") == "no":
            event.cancel_tool = DENIAL


class Strands(Driver):
    def build(self):
        self.hooks = [Approvals(self.world), *([] if self.options is None else [LoopbreakHooks(**self.options)])]

    def agent(self, **settings):
        model = OpenAIModel(client=_client().with_options(base_url=self.model.url), model_id=self.model.name)
        tools = [tool(each) for each in self.world.tools()]
        return Agent(model=model, tools=tools, hooks=self.hooks, callback_handler=None, **settings)

    def run(self, prompt, earlier=None):
        agent = earlier.history if earlier else self.agent()
        result = wait(agent.invoke_async(prompt))
        while result.stop_reason == "interrupt":
            answers = [(each.id, "yes" if next(self.world.approvals) else "no") for each in result.interrupts]
            blocks = [{"interruptResponse": {"interruptId": id, "response": answer}} for id, answer in answers]
            result = wait(agent.invoke_async(blocks))
        self.answer = str(result).strip()
        return Outcome(stop_verdict(result), agent)


DRIVERS = {"Strands": lambda *args: Strands(*args, variant="")}
