import json
import re
import sys

import pytest
from support.examples import blocks
from support.sandbox import ROOT, installed

from loopbreak.config.keys import ConfigKeys
from loopbreak.core.defaults import DEFAULTS

IN_OWN_ENVIRONMENTS = (
    "strands_agent",
    "crewai_agent",
    "google_adk_agent",
    "agno_agent",
    "llama_index_agent",
    "microsoft_agent",
)
EXAMPLES = sorted(
    path for path in (ROOT / "examples").glob("*.py") if path.stem not in ("stuck_model", *IN_OWN_ENVIRONMENTS)
)
NEED_EXTRAS = ("deep_agent", "smolagents_code_agent")


def run_with_extras(sandbox, *argv):
    env = {"PYTHONPATH": f"{ROOT / 'src'}:{ROOT / 'examples'}", "HF_HUB_OFFLINE": "1"}
    return sandbox.run(installed("agent-extras/bin/python"), *argv, env=env)


@pytest.mark.real_programs
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_prints_what_the_docs_say(sandbox, example):
    done = run_with_extras(sandbox, example) if example.stem in NEED_EXTRAS else sandbox.run(sys.executable, example)
    assert (done.returncode, done.stdout) == (0, blocks("frameworks.md", "text")[0]), done.stderr
    assert "fault" not in done.stderr.replace("default", "")


def test_the_code_in_the_docs_is_that_of_the_example_linked_before_it():
    page = (ROOT / "docs/frameworks.md").read_text("utf-8")
    for code in blocks("frameworks.md", "python"):
        name = re.findall(r"\(\.\./examples/(\w+\.py)\)", page[: page.index(code)])[-1]
        example = (ROOT / "examples" / name).read_text("utf-8")
        for paragraph in code.strip().split("\n\n"):
            assert paragraph.strip() in example
    examples = {path.name for path in (ROOT / "examples").glob("*.py")} - {"stuck_model.py"}
    assert set(re.findall(r"\(\.\./examples/(\w+\.py)\)", page)) == examples


def test_the_docs_name_only_versions_that_are_tested():
    pins = "".join(file.read_text() for file in (ROOT / "pyproject.toml", *(ROOT / "scripts/pins").glob("*.toml")))
    named = re.findall(r"`([\w-]+)` (\d[\d.]+)(?:, (\d[\d.]+))?", (ROOT / "docs/frameworks.md").read_text("utf-8"))
    assert len(named) > 10
    for package, *versions in named:
        for version in filter(None, versions):
            assert re.search(rf'"{package}(\[[\w,]+\])?=={version}"', pins)


def test_importing_loopbreak_imports_no_framework(sandbox):
    program = "import sys, loopbreak; print(*sys.modules)"
    loaded = set(sandbox.run(sys.executable, "-c", program).stdout.split())
    assert "loopbreak" in loaded
    assert not loaded & {"loopbreak.frameworks", "agents", "anthropic", "openai", "langchain", "pydantic_ai"}


@pytest.mark.real_programs
@pytest.mark.parametrize(("framework", "runs"), [("langchain", 2), ("agents-sdk", 1)])
def test_verdicts_reach_the_spans_of_openinference(sandbox, framework, runs):
    done = run_with_extras(sandbox, ROOT / "tests/support/traced_agent.py", framework)
    assert list(map(json.loads, done.stdout.splitlines())) == [["refuse"] * 2 + ["stop"]] * runs, done.stderr


@pytest.mark.real_programs
def test_a_users_program_passes_mypy_strict_and_its_misspellings_do_not(sandbox):
    program, cache = ROOT / "tests/support/typed_program.py", ROOT / ".mypy_cache/user"
    options = ("--strict", "--follow-imports=silent", f"--cache-dir={cache}")
    done = sandbox.run(sys.executable, "-m", "mypy", *options, program, timeout=900)
    assert done.returncode == 0, done.stdout


def test_type_checkers_know_every_setting():
    assert set(ConfigKeys.__annotations__) == set(DEFAULTS)
