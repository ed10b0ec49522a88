"""What the agents did whose state is in v0.1.0/. Release 0.1.0 saw the start of each story, and we see its end."""

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, ToolException
from support.agent import edit, fails, read, sh

from loopbreak.frameworks.langchain import LoopbreakMiddleware

DENIED = "Exit code 1\nERROR: 401 Unauthorized"
FLIPS = [edit("up", "down"), edit("down", "up")]
CYCLE = [read("a"), read("b"), read("c")]
BUDGET = {"rules": {"budget": {"calls": 10}}}

# By name: the start, the end, and the settings.
STORIES = {
    "repeated-failure": ([fails()] * 2, [fails()] * 2, {}),
    "refused-twice": ([fails()] * 4, [fails()] * 2, {}),
    "stopped-subagent": ([fails(agent="helper")] * 6, [read("a", agent="helper"), read("a")], {}),
    "repeated-result": ([read("a")] * 4, [read("a")] * 2, {}),
    "flip-flop": (FLIPS * 2, FLIPS, {}),
    "no-progress": (CYCLE * 2, CYCLE * 2, {}),
    "dead-end": ([fails(f"deploy --try {n}", DENIED) for n in range(3)], [fails("deploy --try 9", DENIED)], {}),
    "blocked": ([fails(f"deploy --try {n}", DENIED) for n in range(12)], [fails("deploy --try 99", DENIED)], {}),
    "no-ops": ([sh(f"echo {n}", str(n)) for n in range(4)], [sh("echo 9", "9")], {}),
    "fruitless-edits": (
        [one for n in range(6) for one in (fails(), edit(f"x{n}", f"x{n + 1}"))],
        [fails(), edit("y", "z"), fails()],
        {"rules": {"fruitless-edits": {"remind_at": 7}}},  # that release's default
    ),
    "duplicate-batch": ([read("a", batch=1)] * 2, [read("a", batch=1)] * 2, {}),
    "budget": ([read(str(n)) for n in range(8)], [read(name) for name in "abc"], BUDGET),
}

_CALL = {"type": "call", "tool": "Bash", "args": {"command": "make"}, "output": "Exit code 2", "error": True}
TRACE = {"id": "run", "events": [_CALL] * 4}

PROJECT = {"session_id": "old", "cwd": "/project", "transcript_path": None}
_CODEX = {**PROJECT, "tool_name": "mcp__ci__check", "tool_input": {}}
_GEMINI = {**PROJECT, "tool_name": "run_shell_command", "tool_input": {"command": "make"}}
HOOK_FILES = {"codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}


def failing_call(host, number):
    """The payloads before and after it."""
    if host == "gemini":
        response = {"llmContent": "Output: No rule\nExit Code: 2"}
        return (
            {**_GEMINI, "hook_event_name": "BeforeTool"},
            {**_GEMINI, "hook_event_name": "AfterTool", "tool_response": response},
        )
    call = {**_CODEX, "tool_use_id": f"call{number}"}
    response = {"content": [{"type": "text", "text": "not found"}], "isError": True}
    return {**call, "hook_event_name": "PreToolUse"}, {
        **call,
        "hook_event_name": "PostToolUse",
        "tool_response": response,
    }


THREAD = {"configurable": {"thread_id": "old", "checkpoint_ns": ""}}


class _Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def stuck_graph(saver, ran, prefix, **options):
    def deploy():
        """Deploys."""
        ran.append("deploy")
        raise ToolException("config.yaml: No such file or directory")

    replies = (AIMessage("", tool_calls=[{"name": "deploy", "args": {}, "id": f"{prefix}{n}"}]) for n in range(20))
    tools = [StructuredTool.from_function(deploy, handle_tool_error=True)]
    middleware = [LoopbreakMiddleware()]
    return create_agent(_Model(messages=replies), tools, middleware=middleware, checkpointer=saver, **options)
