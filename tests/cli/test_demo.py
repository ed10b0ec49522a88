def test_the_demo_shows_each_promise_and_leaves_nothing_behind(sandbox):
    done = sandbox.loopbreak("demo", env={"LOOPBREAK_MODE": "off"})
    assert done.returncode == 0, done.stderr
    actions = ("allow", "remind", "refuse", "stop")
    scenes = [
        [word for line in scene.splitlines() if (word := line[2:10].strip()) in actions]
        for scene in done.stdout.split("\n\n")
    ]
    assert scenes == [
        ["allow", "allow", "refuse"],
        ["allow"] * 7,
        ["allow"] * 7,
        ["allow"] * 4 + ["refuse"],
        ["allow", "allow", "refuse", "refuse", "stop"],
    ]
    assert "expected 120, got 102" in done.stdout
    assert "status: done" in done.stdout
    assert [*sandbox.home.iterdir(), *(sandbox.root / "tmp").iterdir()] == []
