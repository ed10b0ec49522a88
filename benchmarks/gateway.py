"""A 200-call conversation through the real LiteLLM proxy with the guardrail, beside the same proxy without it.

The model answers at once, so nothing hides the guardrail's cost. The two proxies take turns request by request, so
that whatever else the machine does slows both alike.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.litellm_proxy import Chat, Messages, Proxy, Responses, configuration
from support.provider import Provider

CALLS = 200
WARM_UP_CALLS = 10
LINES = 25  # in each result, which makes about 1 kB


def converse(provider, proxies, kind, stream, calls):
    """The seconds that each proxy's client waited for its replies."""
    agents, seconds = [kind([proxy], stream) for proxy in proxies], [0.0] * len(proxies)
    for agent in agents:
        agent.history.append({"role": "user", "content": f"Read {calls} files, streaming: {stream}."})
    for number in range(calls):
        text = "".join(f"def step_{number}_{line}(value): return {line}\n" for line in range(LINES))
        for index in sorted(range(len(agents)), reverse=number % 2 == 1):
            provider.script([("read_file", {"name": f"module_{number}.py"})])
            start = time.perf_counter()
            [(call_id, _, _)] = agents[index].ask(proxies[index]).calls
            seconds[index] += time.perf_counter() - start
            agents[index].answer({call_id: text})
    # The guardrail was at work all along.
    for agent, is_guarded in zip(agents, (False, True), strict=True):
        provider.script([("deploy", {})] * 3)
        agent.go_on()
        assert len(agent.ran) == (2 if is_guarded else 3)
    return seconds


def main():
    provider = Provider()
    with (
        tempfile.TemporaryDirectory() as folder,
        Proxy(Path(folder, "bare"), provider, configuration({})) as bare,
        Proxy(Path(folder, "guarded"), provider, configuration({"loopbreak": {"default_on": True}})) as guarded,
    ):
        print("| API | Without | With | Ratio |\n| --- | --: | --: | --: |")
        for kind in (Chat, Responses, Messages):
            for stream in (False, True):
                converse(provider, (bare, guarded), kind, stream, WARM_UP_CALLS)
                without, with_it = converse(provider, (bare, guarded), kind, stream, CALLS)
                name = kind.__name__ + (", streamed" if stream else "")
                print(f"| {name} | {without:.1f} s | {with_it:.1f} s | {with_it / without:.2f} |", flush=True)
    provider.close()
    print(f"\nLoad average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
