import re
import sys

import pytest
from support.examples import blocks
from support.sandbox import ROOT

EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.name != "stuck_model.py")


@pytest.mark.real_programs
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_prints_what_the_docs_say(sandbox, example):
    done = sandbox.run(sys.executable, example)
    assert (done.returncode, done.stdout) == (0, blocks("frameworks.md", "text")[0]), done.stderr
    assert "fault" not in done.stderr.replace("default", "")


def test_the_code_in_the_docs_is_that_of_the_example_linked_before_it():
    page = (ROOT / "docs/frameworks.md").read_text("utf-8")
    shown = []
    for code in blocks("frameworks.md", "python"):
        name = re.findall(r"\(\.\./examples/(\w+\.py)\)", page[: page.index(code)])[-1]
        example = (ROOT / "examples" / name).read_text("utf-8")
        for paragraph in code.strip().split("\n\n"):
            assert paragraph.strip() in example
        shown.append(name)
    assert sorted(shown) == [example.name for example in EXAMPLES]


def test_importing_loopbreak_imports_no_framework(sandbox):
    program = "import sys, loopbreak; print(*sys.modules)"
    loaded = set(sandbox.run(sys.executable, "-c", program).stdout.split())
    assert "loopbreak" in loaded
    assert not loaded & {"loopbreak.frameworks", "agents", "anthropic", "openai", "langchain", "pydantic_ai"}
