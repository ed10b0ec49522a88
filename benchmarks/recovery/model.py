"""SmolLM3-3B through llama.cpp, greedy and with no thinking."""

import hashlib
import json
from dataclasses import asdict, dataclass

import numpy
from llama_cpp import Llama

MOST_OUTPUT_TOKENS = 100
# The model's own chat template, written out since that one puts today's date in the prompt.
REPLY_OPENS = "<|im_start|>assistant\n<think>\n\n</think>\n"
CALL_OPENS = '<tool_call>\n{"name": "'


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: int  # of the prompt and the output together


class Model:
    """It keeps each reply on disk by its exact prompt, so arms share their replies until one of them speaks."""

    def __init__(self, file, threads, cache, may_speak):
        """Unless it `may_speak`, we begin each of its messages as a call, as `tool_choice="required"` does."""
        self._opening = "" if may_speak else CALL_OPENS
        self._llama = Llama(
            str(file),
            n_ctx=8192,
            n_threads=threads,
            n_threads_batch=threads,
            draft_model=_guess,
            logits_all=True,
            verbose=False,
        )
        self._cache = cache / file.name
        self._cache.mkdir(parents=True, exist_ok=True)

    def reply(self, messages):
        prompt = "".join(_written(role, text) for role, text in messages) + REPLY_OPENS + self._opening
        kept = self._cache / hashlib.sha256(prompt.encode()).hexdigest()
        if not kept.exists():
            draft = kept.with_suffix(".part")
            draft.write_text(json.dumps(asdict(self._generate(prompt))))
            draft.replace(kept)
        return Reply(**json.loads(kept.read_text()))

    def _generate(self, prompt):
        given = self._llama.tokenize(prompt.encode(), add_bos=False, special=True)
        output, text = [], ""
        for token in self._llama.generate(given, temp=0):
            output.append(token)
            if token == self._llama.token_eos():
                break
            text = self._llama.detokenize(output, special=True).decode(errors="replace")
            if "</tool_call>" in text or len(output) == MOST_OUTPUT_TOKENS:
                break
        return Reply((self._opening + text).strip(), len(given) + len(output))


def _guess(tokens, length=11):
    """What followed the latest tokens last time. The model checks a guess in one pass, which speeds up its repeats."""
    windows = numpy.lib.stride_tricks.sliding_window_view(tokens[:-1], length)
    matches = numpy.flatnonzero((windows == tokens[-length:]).all(axis=1))
    return tokens[matches[-1] + length :][:length] if matches.size else tokens[:0]


def _written(role, text):
    opening = REPLY_OPENS if role == "assistant" else f"<|im_start|>{role}\n"
    return f"{opening}{text}<|im_end|>\n"
