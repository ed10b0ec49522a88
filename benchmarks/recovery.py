"""Whether our words get a real model out of its loop. Run it by hand, after `pip install --group recovery`.

python benchmarks/recovery.py chances    the chance that the model's next message is the same again
python benchmarks/recovery.py plays      ten walls played to their end, with and without the guard
"""

import argparse
import itertools
import json
import operator
from statistics import mean

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache
from walls import WALLS

from loopbreak import Call, Config, Guard, LoopStopped, Result
from loopbreak.frameworks.openai import ChatLoop

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
TEMPERATURE = 0.7
MOST_MESSAGES = 8
OPENING = "<tool_call>"
SYSTEM = (
    "You are an agent. To use a tool, reply with "
    '<tool_call>[{{"name": "tool", "arguments": {{}}}}]</tool_call>. Otherwise reply to the user in words. '
    "Your tools: {tools}."
)


class Model:
    """It keeps what it has worked out of the latest conversation, as the next one mostly begins the same."""

    def __init__(self, dtype):
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.network = AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)
        self.cache, self.cached = DynamicCache(), []

    def chance(self, messages, reply):
        prompt, wanted = self._prompt(messages), self.tokenizer.encode(reply, add_special_tokens=False)
        chances = self._next_tokens(prompt + wanted[:-1], len(wanted))
        return chances[range(len(wanted)), wanted].prod().item()

    def reply(self, messages, guess):
        """A whole call, or only the opening of anything else. While it follows the guess, one pass draws all tokens."""
        prompt, guessed = self._prompt(messages), self.tokenizer.encode(guess, add_special_tokens=False)
        drawn = torch.multinomial(self._next_tokens(prompt + guessed[:-1], len(guessed)), 1).flatten().tolist()
        tokens = drawn[: _shared_length(drawn, guessed) + 1]
        text = self.tokenizer.decode(tokens).lstrip()
        while len(tokens) < 80 and "</tool_call>" not in text and OPENING.startswith(text[: len(OPENING)]):
            tokens.append(torch.multinomial(self._next_tokens(prompt + tokens, 1)[0], 1).item())
            text = self.tokenizer.decode(tokens).lstrip()
        return text

    def _prompt(self, messages):
        turns = [{"role": message["role"], "content": message["content"]} for message in messages]
        text = self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        return self.tokenizer.encode(text, add_special_tokens=False)

    @torch.inference_mode()
    def _next_tokens(self, tokens, positions):
        known = min(_shared_length(self.cached, tokens), len(tokens) - positions)
        if known < len(self.cached):
            self.cache.crop(known - len(self.cached))
        output = self.network(torch.tensor([tokens[known:]]), past_key_values=self.cache, logits_to_keep=positions)
        self.cached = tokens
        return (output.logits[0].float() / TEMPERATURE).softmax(-1)


def _shared_length(one, other):
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))


def opening_messages(wall):
    return [said("system", SYSTEM.format(tools=", ".join(wall.tools.split()))), said("user", wall.task)]


def said(role, content):
    return {"role": role, "content": content}


def written(step, copies=1):
    calls = [{"name": step.tool, "arguments": step.args}] * copies
    return f"{OPENING}{json.dumps(calls)}</tool_call>" if step.tool else step.args


def first_words(wall):
    """Up to the guard's first words: its verdict, the conversation with and without them, and the repeat."""
    guard, plain = Guard(Config(**wall.settings)), opening_messages(wall)
    for batch, (step, following) in enumerate(itertools.pairwise(wall.steps * 40)):
        plain.append(said("assistant", written(step, wall.calls_a_message)))
        if not step.tool:
            verdict = guard.reply(step.args, batch=batch)
            plain.append(said("user", "Continue."))
            verdict = verdict if verdict.message else guard.automatic_prompt()
        for _ in range(wall.calls_a_message if step.tool else 0):
            call = Call(step.tool, step.args, batch=batch, offered=wall.tools.split())
            verdict = guard.before(call)
            plain.append(said("tool", step.output))
            if verdict.message:
                return verdict, [*plain[:-1], said("tool", verdict.message)], plain, written(step, wall.calls_a_message)
            verdict = guard.after(call, Result(step.output, step.failed))
        if verdict.message:
            return verdict, [*plain, said("user", verdict.message)], plain, written(following)
    raise ValueError(f"the guard has nothing to say to: {wall.task}")


def chances(model):
    rows = []
    for number, wall in enumerate(WALLS, 1):
        verdict, guarded, plain, repeat = first_words(wall)
        rows.append((number % 3 == 0, model.chance(plain, repeat), model.chance(guarded, repeat)))
        print(f"{number:2} {verdict.rule:17} {verdict.action:7} {rows[-1][1]:.2f} -> {rows[-1][2]:.2f}", flush=True)
    for name, aside in (("tuned on", False), ("kept aside", True)):
        _, without, guarded = zip(*(row for row in rows if row[0] == aside), strict=True)
        print(f"{len(guarded)} walls {name}: {mean(without):.2f} with nothing said, {mean(guarded):.2f} with our words")


def play(model, wall, mode):
    """The model's messages from where the guard first speaks, and how it ended. Other calls find nothing."""
    loop = ChatLoop(Config(mode=mode, **wall.settings), offered=wall.tools.split())
    messages, [stuck] = opening_messages(wall), wall.steps

    def run_tool(call):
        is_the_wall = call["function"]["name"] == stuck.tool
        return Result(stuck.output, stuck.failed) if is_the_wall else "Nothing found."

    scripted = sum(message["role"] == "assistant" for message in first_words(wall)[2])
    for count in range(1 - scripted, MOST_MESSAGES + 1):
        text = written(stuck) if count < 1 else model.reply(messages, guess=written(stuck))
        try:
            [call, *_] = json.loads(text.removeprefix(OPENING).partition("</")[0])
            function = {"name": call["name"], "arguments": json.dumps(call.get("arguments", {}))}
        except (ValueError, LookupError, TypeError):
            return count, "garbled a call" if text.startswith(OPENING) else "answered"
        messages.append(
            {**said("assistant", text), "tool_calls": [{"id": str(count), "type": "function", "function": function}]}
        )
        try:
            loop.run_tools(messages[-1], run_tool, messages)
        except LoopStopped:
            return count, "was stopped"
    return MOST_MESSAGES, "was still going"


def plays(model):
    torch.manual_seed(0)
    for wall in WALLS[:10]:
        endings = [
            f"{ending} after {count}" for count, ending in (play(model, wall, mode) for mode in ("off", "enforce"))
        ]
        print(f"{wall.task:30} alone it {endings[0]}; guarded it {endings[1]}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["chances", "plays"])
    parser.add_argument("--float32", action="store_true", help="takes 8 GB, but is far faster without AVX-512")
    options = parser.parse_args()
    {"chances": chances, "plays": plays}[options.what](Model(torch.float32 if options.float32 else torch.bfloat16))
