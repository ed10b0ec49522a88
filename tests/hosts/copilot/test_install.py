from support.commands import run, snapshot, write


def test_install_and_uninstall_leave_the_users_files_as_they_were(sandbox):
    write(sandbox.home / ".copilot/hooks/mine.json", '{"version": 1, "hooks": {}}')
    before = snapshot(sandbox.home)
    run(sandbox, "install", "copilot")
    assert snapshot(sandbox.home) != before
    run(sandbox, "uninstall", "copilot")
    assert snapshot(sandbox.home) == before


def test_doctor_runs_the_hooks_and_says_when_they_are_switched_off(sandbox):
    moved = {"COPILOT_HOME": str(sandbox.home / "moved")}
    run(sandbox, "install", "copilot", env=moved)
    assert "was refused at try 3" in run(sandbox, "doctor", env=moved)
    write(sandbox.home / "moved/settings.json", '// Mine\n{"disableAllHooks": true}')
    assert "Take disableAllHooks out of" in run(sandbox, "doctor", status=1, env=moved)
