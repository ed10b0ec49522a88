"""A healthy run on each framework with its adapter, beside the same run without, in processor time."""

import gc
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import process_time

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.framework_world import World
from support.model_apis import Model
from support.own_environments import run_python
from support.sandbox import Sandbox

CALLS = (5, 45)  # Pydantic AI ends a run at 50 requests.
ROUNDS = 7
OWN_ENVIRONMENTS = ("strands", "crewai", "google_adk")
# One variant of each adapter that wraps a framework's own loop.
VARIANTS = ("Agents", "Runner", "LangChain-anthropic", "Pydantic-openai", "Strands", "CrewAI", "ADK")


def processor_time(driver, calls, options):
    """With None for `options`, the driver leaves the adapter out."""
    with Model() as model:
        world = World()
        agent = driver(model, world, options)
        prompt = model.script("read", [("read_file", {"name": f"file{number}"}) for number in range(calls)])
        gc.collect()
        start = process_time()
        agent.run(prompt)
        taken = process_time() - start
    assert len(world.ran) == calls
    return taken


def ratio(driver, calls):
    return median(processor_time(driver, calls, {}) / processor_time(driver, calls, None) for _ in range(ROUNDS))


def measure_this_environment():
    from support.framework_suite import DRIVERS

    for name in filter(DRIVERS.__contains__, VARIANTS):
        print(f"{name}: " + ", ".join(f"{ratio(DRIVERS[name], calls):.2f}x at {calls} calls" for calls in CALLS))


def main():
    with tempfile.TemporaryDirectory() as folder:
        sandbox, here = Sandbox(Path(folder)), (Path(__file__).resolve(), "--here")
        runs = [sandbox.run(sys.executable, *here, timeout=1800)]
        runs += [run_python(sandbox, framework, *here) for framework in OWN_ENVIRONMENTS]
    for done in runs:
        assert done.returncode == 0, done.stderr
        print(*(line for line in done.stdout.splitlines() if line.startswith(VARIANTS)), sep="\n")


if __name__ == "__main__":
    if "--here" in sys.argv:
        measure_this_environment()
    else:
        main()
