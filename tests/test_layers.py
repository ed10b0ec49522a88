"""What import-linter cannot see: a host's name in the text of the core."""

import re

from support.sandbox import ROOT

from loopbreak.hosts.registry import HOSTS


def test_the_core_names_no_host():
    names = re.compile("|".join(host.partition("-")[0] for host in HOSTS), re.IGNORECASE)
    files = list((ROOT / "src/loopbreak/core").rglob("*.py"))
    assert files
    assert [(file.name, name) for file in files for name in names.findall(file.read_text("utf-8"))] == []
