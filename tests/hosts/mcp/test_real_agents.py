"""Real agents that show the model `structuredContent` alone, with the proxy before a real MCP server."""

import json
import sys
from contextlib import closing

import pytest
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from support.claude_code import ClaudeCode
from support.codex import Codex, tool
from support.sandbox import LOOPBREAK, ROOT

ARGS = ["mcp", "--expire", "3600", "--", sys.executable, str(ROOT / "tests/support/structured_mcp_server.py")]
ANSWERS = {"get_hours": "nine to five", "get_stock": "left", "get_prices": "tea"}
CALLS = [name for name in ANSWERS for _ in range(3)]


def assert_each_third_result_is_reminded(results):
    assert ["[loopbreak] " in result for result in results] == [False, False, True] * 3, results
    assert all(ANSWERS[name] in result for name, result in zip(CALLS, results, strict=True))


@pytest.mark.real_programs
def test_claude_code(sandbox):
    with closing(ClaudeCode(sandbox)) as claude:
        claude.plugins = []
        sandbox.env["MCP_TIMEOUT"] = "120000"
        servers = {"mcpServers": {"shop": {"command": str(LOOPBREAK), "args": ARGS, "alwaysLoad": True}}}
        options = ["--mcp-config", json.dumps(servers), "--allowedTools", "mcp__shop"]
        claude.run([(f"mcp__shop__{name}", {}) for name in CALLS], *options)
    assert_each_third_result_is_reminded(claude.model.results())


@pytest.mark.real_programs
def test_codex(sandbox):
    with closing(Codex(sandbox)) as codex:
        codex.add_mcp_server(LOOPBREAK, *ARGS)
        model = codex.run(*[tool(name, "mcp__shop") for name in CALLS])
    assert_each_third_result_is_reminded(model.results)


def test_pydantic_ai(sandbox):
    steps = iter(CALLS)

    def model(messages, info):
        name = next(steps, None)
        return ModelResponse([ToolCallPart(name, {}) if name else TextPart("Finished.")])

    server = StdioTransport(str(LOOPBREAK), ARGS, env=sandbox.env, cwd=str(sandbox.project), keep_alive=False)
    run = Agent(FunctionModel(model), toolsets=[MCPToolset(server, init_timeout=120)]).run_sync("Do it.")
    parts = [part for message in run.all_messages() for part in message.parts if part.part_kind == "tool-return"]
    assert_each_third_result_is_reminded([part.model_response_str() for part in parts])
