"""More agents than a history keeps."""

from support.agent import fails, play
from support.stores import reads_in_turn

from loopbreak import Call, Guard, Result
from loopbreak.core.state import MAX_AGENTS


def test_past_the_limit_only_the_extra_agents_go_unguarded():
    guard = Guard()
    assert [reads_in_turn(guard, MAX_AGENTS + 50).count("remind") for _ in range(3)] == [0, 0, MAX_AGENTS - 1]
    assert len(guard._watcher.store.history.agents) == MAX_AGENTS
    assert play([fails(agent="newcomer")] * 3, guard) == "..X"


def test_idle_subagents_make_room_and_the_main_agent_stays():
    guard = Guard()

    def read(agent, t):
        return guard.after(Call("Read", {"file_path": "a"}, agent=agent, t=t), Result("the same")).action

    for agent in [None, *map(str, range(MAX_AGENTS - 2))]:
        read(agent, 1000)
    assert [read(agent, 2000) for _ in range(3) for agent in "abc"].count("remind") == 3
    assert "" in guard._watcher.store.history.agents
