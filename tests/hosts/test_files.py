"""What a live host's session learns from the project's files."""

import os
import subprocess
import time

import pytest
from support.agent import edit, fails, play

from loopbreak import Call, Result
from loopbreak.core.general_profile import GENERAL
from loopbreak.hooks import files
from loopbreak.hooks.session import Session
from loopbreak.stores import SQLiteStore


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/src").mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def session(project, monkeypatch):
    monkeypatch.setattr(files, "_SEARCH_SECONDS", 60)
    return Session(SQLiteStore(), "test", "1", str(project), GENERAL)


def save(file, text="fixed"):
    """As a person does: not within the same tick of the file system's clock."""
    began = time.time()
    while not file.exists() or os.stat(file).st_ctime <= began:
        file.write_text(text)


def test_a_fix_anywhere_in_the_project_lets_one_rerun_through(session, project):
    test = fails(cwd=str(project / "src"))
    assert play([test] * 3, session) == "..X"
    save(project / ".env")
    assert play([test] * 2, session) == ".X"


def test_a_growing_log_cannot_excuse_a_loop_for_ever(session, project):
    for name in ("server.log", "output.txt"):
        save(project / name)
    marks = ""
    for _ in range(7):
        for name in ("server.log", "output.txt"):
            save(project / name, marks)
        marks += play([fails(cwd=str(project))], session)
    assert marks == "....XXS"


def test_the_calls_own_files_are_no_fix(session, project):
    marks = []
    for attempt in range(3):
        call = Call("Bash", {"command": "npm test"}, cwd=str(project))
        marks.append(session.before(call).action)
        save(project / f"report{attempt}.xml")
        session.after(call, Result("1 failed", True))
    assert marks == ["allow", "allow", "refuse"]


def test_a_search_that_runs_out_of_time_does_not_cost_the_refusal(session, project, monkeypatch):
    monkeypatch.setattr(files, "_SEARCH_SECONDS", -1)
    assert play([fails(cwd=str(project))] * 3, session) == "..X"


@pytest.mark.parametrize(
    ("name", "marks"),
    [("cache/a", "X"), ("src/a.o", "X"), (".env", "."), ("src/site.local.json", "."), ("src/a.c", ".")],
)
@pytest.mark.git
def test_what_git_ignores_is_no_fix_unless_it_holds_local_settings(session, project, name, marks):
    subprocess.run(["git", "init", "--quiet"], cwd=project, check=True)
    (project / ".gitignore").write_text("cache/\n*.o\n.env\n*.local.json\n")
    (project / "cache").mkdir()
    for file in (name, "src/main.c"):
        (project / file).touch()
    assert play([fails(cwd=str(project))] * 2, session) == ".."
    save(project / name)
    assert play([fails(cwd=str(project))], session) == marks


@pytest.mark.parametrize("ignored", ["", "build/\nlogs/\n"])
@pytest.mark.parametrize(
    ("name", "marks"), [("src/build/a.py", "."), ("src/logs/deep/a.py", "."), ("src/logs/deep/today.txt", "X")]
)
@pytest.mark.git
def test_in_a_folder_named_like_output_a_tracked_file_may_be_the_fix(session, project, ignored, name, marks):
    (project / ".gitignore").write_text(ignored)
    tracked = ("src/build/a.py", "src/logs/deep/a.py")
    for file in (name, *tracked):
        (project / file).parent.mkdir(parents=True, exist_ok=True)
        (project / file).touch()
    subprocess.run(["git", "init", "--quiet"], cwd=project, check=True)
    subprocess.run(["git", "add", "--force", *tracked], cwd=project, check=True)
    assert play([fails(cwd=str(project))] * 3, session) == "..X"
    save(project / name)
    assert play([fails(cwd=str(project))], session) == marks


@pytest.mark.git
def test_looking_runs_no_program_that_the_repository_names(session, project):
    subprocess.run(["git", "init", "--quiet"], cwd=project, check=True)
    subprocess.run(["git", "config", "core.fsmonitor", "touch ran; false"], cwd=project, check=True)
    assert play([fails(cwd=str(project))] * 3, session) == "..X"
    assert not (project / "ran").exists()


def apply(session, file, old, new):
    tool, args, *_ = edit(old, new, path=file.name)
    call = Call(tool, args, cwd=str(file.parent))
    action = session.before(call).action
    if action == "allow":
        file.write_text(file.read_text().replace(old, new, 1))
        session.after(call, Result("updated", False))
    return action


def test_inverse_edits_in_different_places_are_no_flips(session, project):
    file = project / "a.txt"
    file.write_text("a b a b\n")
    # Each takes the first match, so the file moves on at first, and only then flips.
    actions = [apply(session, file, *pair) for pair in [("b", "a"), ("a", "b")] * 3]
    assert actions == ["allow"] * 5 + ["refuse"]


def test_someone_elses_change_to_the_file_breaks_the_chain(session, project):
    file = project / "a.txt"
    file.write_text("on\n")
    for pair in [("on", "off"), ("off", "on")] * 2:
        apply(session, file, *pair)
    assert apply(session, file, "on", "off") == "refuse"
    save(file, "on\nand a new line\n")
    assert apply(session, file, "on", "off") == "allow"
