"""The shared suite's agent on Strands. It runs in Strands's own environment."""

from strands import Agent, hooks, tool
from strands.models.openai import OpenAIModel

from loopbreak.frameworks.strands import LoopbreakHooks, stop_verdict
from support.framework_world import DENIAL, MODEL, Driver, Outcome


class Approvals:
    def register_hooks(self, registry):
        registry.add_callback(hooks.BeforeToolCallEvent, self.ask)

    def ask(self, event):
        if event.tool_use["name"] == "delete_note" and not event.cancel_tool and event.interrupt("May I?") == "no":
            event.cancel_tool = DENIAL


class Strands(Driver):
    def build(self):
        self.hooks = [Approvals(), *([] if self.options is None else [LoopbreakHooks(**self.options)])]

    def agent(self, **settings):
        model = OpenAIModel(client_args={"api_key": "dummy", "base_url": self.model.url}, model_id=MODEL)
        tools = [tool(each) for each in self.world.tools()]
        return Agent(model=model, tools=tools, hooks=self.hooks, callback_handler=None, **settings)

    def run(self, prompt, earlier=None):
        agent = earlier.history if earlier else self.agent()
        result = agent(prompt)
        while result.stop_reason == "interrupt":
            answers = [(each.id, "yes" if next(self.world.approvals) else "no") for each in result.interrupts]
            result = agent([{"interruptResponse": {"interruptId": id, "response": answer}} for id, answer in answers])
        self.answer = str(result).strip()
        return Outcome(stop_verdict(result), agent)


DRIVERS = {"Strands": lambda *args: Strands(*args, variant="")}
