"""The examples of a page in docs/."""

import re
import shutil
import sys

from support.sandbox import ROOT


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S)


def programs(page):
    """Each Python block, with the text block that shows its output."""
    return list(zip(blocks(page, "python"), blocks(page, "text"), strict=True))


def run_with_renamed(sandbox, package, member, example):
    """Run an example on a copy of an SDK, as a release that has renamed one member would be."""
    copy = shutil.copytree(package.__path__[0], sandbox.root / "site" / package.__name__)
    for file in copy.rglob("*.py"):
        text, count = re.subn(rf"\b{member}\b", f"{member}_v2", file.read_text("utf-8"))
        if count:
            file.write_text(text, "utf-8")
    return sandbox.run(sys.executable, ROOT / "examples" / example, env={"PYTHONPATH": str(copy.parent)})
