"""A 200-call conversation through the real LiteLLM proxy with the guardrail, beside the same proxy without it.

The model answers at once and the client is bare HTTP, so nothing hides the guardrail's cost. The two proxies take turns
request by request, so that whatever else the machine does slows both alike. Half of the requests are streamed.
"""

import json
import os
import re
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.gateway_clients import Chat, Messages, Responses
from support.litellm_proxy import KEY, Proxy, configuration
from support.provider import Provider

CALLS = 200
WARM_UP_CALLS = 8
LINES = 25  # in each result, which makes about 1 kB

_loopback = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(proxy, agent):
    """The id of the call in the reply, and the seconds that it took to come."""
    body = json.dumps({**agent.request(), "stream": agent.stream}).encode()
    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
    start = time.perf_counter()
    with _loopback.open(urllib.request.Request(proxy.url + agent.path, body, headers)) as response:
        reply = response.read()
    return re.search(r'"(call_\d+)"', reply.decode())[1], time.perf_counter() - start


def converse(provider, proxies, kind, calls):
    """The seconds that each proxy's client waited for its replies."""
    agents, seconds = [kind([proxy]) for proxy in proxies], [0.0, 0.0]
    for agent in agents:
        agent.history.append({"role": "user", "content": f"Read {calls} files."})
    for number in range(calls):
        arguments = {"name": f"module_{number}.py"}
        text = "".join(f"def step_{number}_{line}(value): return {line}\n" for line in range(LINES))
        for index in (1, 0) if number % 2 else (0, 1):
            provider.script([("read_file", arguments)])
            agents[index].stream = number % 4 >= 2
            call_id, took = ask(proxies[index], agents[index])
            seconds[index] += took
            agents[index].add_reply(None, [(call_id, "read_file", json.dumps(arguments))])
            agents[index].answer({call_id: text})
    return agents, seconds


def check_that_one_is_guarded(provider, agents):
    for agent, runs in zip(agents, (3, 2), strict=True):
        provider.script([("deploy", {})] * 3)
        agent.go_on()
        assert len(agent.ran) == runs


def main():
    provider = Provider()
    with (
        tempfile.TemporaryDirectory() as folder,
        Proxy(Path(folder, "bare"), provider, configuration({})) as bare,
        Proxy(Path(folder, "guarded"), provider, configuration({"loopbreak": {"default_on": True}})) as guarded,
    ):
        proxies = bare.when_ready(), guarded.when_ready()
        print("| API | Without | With | Ratio | Ratio of processor time |\n| --- | --: | --: | --: | --: |")
        for kind in (Chat, Responses, Messages):
            check_that_one_is_guarded(provider, converse(provider, proxies, kind, WARM_UP_CALLS)[0])
            before = [proxy.processor_seconds() for proxy in proxies]
            without, with_it = converse(provider, proxies, kind, CALLS)[1]
            used = [proxy.processor_seconds() - seconds for proxy, seconds in zip(proxies, before, strict=True)]
            ratios = f"{with_it / without:.2f} | {used[1] / used[0]:.2f}"
            print(f"| {kind.__name__} | {without:.1f} s | {with_it:.1f} s | {ratios} |", flush=True)
    provider.close()
    print(f"\nLoad average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
