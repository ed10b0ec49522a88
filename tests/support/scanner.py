"""`loopbreak scan` in this process, as a fixture."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from loopbreak.cli import main


class Scanner:
    """Runs `loopbreak scan` in an empty project. What it printed last is in `out` and `err`."""

    def __call__(self, *argv, input=None, status=0):
        result = CliRunner().invoke(main, ["scan", *map(str, argv)], input=input, catch_exceptions=False)
        self.out, self.err = result.stdout, result.stderr
        assert result.exit_code in ((0, 2) if status is None else (status,)), self.err
        return self.out

    def runs(self, *argv, **options):
        return [json.loads(line) for line in self("--json", *argv, **options).splitlines()]

    def run(self, content, *argv):
        """The one run in a file that holds this text, these bytes, these records or this document."""
        [run] = self.runs(self.write(content), *argv)
        return run

    def verdicts(self, content, *argv):
        return [(found["call"], found["action"], found["rule"]) for found in self.run(content, *argv)["verdicts"]]

    def write(self, content, name="run.jsonl"):
        if not isinstance(content, (str, bytes)):
            records = content if isinstance(content, list) else [content]
            content = "".join(json.dumps(record) + "\n" for record in records)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name


@pytest.fixture
def scan(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    return Scanner()
