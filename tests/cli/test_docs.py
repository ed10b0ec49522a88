import shlex
import tomllib

from support.examples import blocks


def test_the_examples_of_the_commands_page_run_in_order(loopbreak, sandbox):
    lines = [line for block in blocks("commands.md", "sh") for line in block.splitlines()]
    for line in lines:
        program, *words = shlex.split(line, comments=True)
        assert program == "loopbreak"
        loopbreak(*words)
    (shown,) = blocks("commands.md", "toml")
    assert shown in (sandbox.project / "loopbreak.toml").read_text()
    assert tomllib.loads(sandbox.user_config.read_text()) == {"mode": "observe"}
