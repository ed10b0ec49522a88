"""One task, played to its end under one guard."""

import json
import tempfile
from collections import Counter

from workspace import TOOLS, Workspace, schema

from loopbreak import Call, Guard

MOST_MESSAGES = 20
SECONDS_A_MESSAGE = 3  # The guard gets this clock, so that its verdicts do not depend on the machine's speed.
SYSTEM = """## Metadata

Knowledge Cutoff Date: June 2025
Today Date: 01 October 2025
Reasoning Mode: /no_think

## Custom Instructions

You are an agent with working tools. Find the facts with them, one call at a time, and then submit a short answer.

### Tools

You may call one or more functions to assist with the user query.
You are provided with function signatures within <tools></tools> XML tags:

<tools>
{tools}
</tools>

For each function call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>

""".format(tools="\n".join(str(schema(name)) for name in TOOLS))


class Run:
    """`steps` has a record for each of the model's messages. With `end_at`, that many identical calls end the run."""

    def __init__(self, model, task, config, end_at=None):
        self.steps = []
        self._model = model
        self._task = task
        self._guard = Guard(config)
        self._end_at = end_at
        self._sent = Counter()
        self._messages = [("system", SYSTEM), ("user", task.prompt)]

    def play(self):
        """Says how it ended: "solved", "stopped" or "out of messages"."""
        with tempfile.TemporaryDirectory() as folder:
            workspace = Workspace(folder, self._task)
            while len(self.steps) < MOST_MESSAGES:
                verdicts = self._step(workspace)
                if workspace.is_solved:
                    return "solved"
                if any(verdict.action == "stop" for verdict in verdicts) or self._end_at in self._sent.values():
                    return "stopped"
        return "out of messages"

    def _step(self, workspace):
        reply, number = self._model.reply(self._messages), len(self.steps) + 1
        words, has_call, call = reply.text.partition("<tool_call>")
        verdicts = [self._guard.reply(words.strip(), batch=number, t=number * SECONDS_A_MESSAGE)]
        if has_call:
            result = self._run(_read_call(call, number), workspace, verdicts)
        else:
            result = workspace.run("submit", {"answer": words}).output
            verdicts.append(self._guard.automatic_prompt(result, t=number * SECONDS_A_MESSAGE))
        self._messages += [("assistant", reply.text), ("user", result)]
        self._messages += [("user", verdict.message) for verdict in verdicts if verdict.action == "remind"]
        spoken = [verdict.to_dict() for verdict in verdicts if verdict.action != "allow"]
        self.steps.append({"reply": reply.text, "tokens": reply.tokens, "result": result, "verdicts": spoken})
        return verdicts

    def _run(self, call, workspace, verdicts):
        """Gives what the model is shown, and adds to `verdicts`."""
        self._sent[json.dumps([call.tool, call.args], sort_keys=True)] += 1
        verdicts.append(verdict := self._guard.before(call))
        if verdict.action != "allow":
            return verdict.message
        result = workspace.run(call.tool, call.args)
        verdicts.append(self._guard.after(call, result))
        return result.output


def _read_call(text, batch):
    """A call that cannot be read goes to a tool that does not exist, and so fails."""
    try:
        fields = json.loads(text.partition("</tool_call>")[0])
        tool, arguments = fields["name"], dict(fields.get("arguments", {}))
    except (ValueError, TypeError, KeyError):
        tool, arguments = "(the call is not valid JSON)", {"text": text}
    return Call(tool, arguments, batch=batch, t=batch * SECONDS_A_MESSAGE, offered=TOOLS)
