"""The healthy work that docs/accuracy.md admits we refuse: where the refusal comes, and that its remedy works."""

import pytest
from support.agent import edit, fails, play, sh, step

COMPARISON = [
    call for turn in range(6) for call in (edit(*("ab" if turn % 2 else "ba")), sh("./bench", f"{turn} per second"))
]


@pytest.mark.parametrize(
    ("steps", "refused_call", "remedy"),
    [
        ([fails("pytest flaky.py")] * 12, 3, {"match": "Bash(pytest flaky.py)", "refuse_at": 20}),
        ([fails("./deploy", "not on the VPN")] * 12, 3, {"match": "Bash(./deploy)", "role": "poll"}),
        ([fails("curl -f shop", "503 Service Unavailable")] * 12, 5, {"match": "Bash(curl *)", "role": "poll"}),
        ([sh("cat count.txt", "0")] * 12, 6, {"match": "Bash(cat count.txt)", "role": "poll"}),
        ([step("send_message", {"text": "ping"}, "sent")] * 12, 4, {"match": "send_message", "role": "allow"}),
        ([sh("./add-row", "ok")] * 12, 11, {"match": "Bash(./add-row)", "role": "input"}),
        (COMPARISON, 9, {"match": "Edit(a.py)", "refuse_at": 20}),
    ],
)
def test_it_is_refused_by_default_and_not_with_the_remedy(steps, refused_call, remedy):
    assert play(steps).index("X") + 1 == refused_call
    assert set(play(steps, tools=[remedy])) <= set(".r")
