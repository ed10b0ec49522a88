"""An MCP server whose tools each send `structuredContent`, under an output schema of another kind."""

from mcp.server import MCPServer
from pydantic import BaseModel

server = MCPServer("shop", log_level="CRITICAL")


class Closed(BaseModel, extra="forbid"):
    left: int


@server.tool()
def get_hours() -> str:
    return "nine to five"


@server.tool()
def get_stock() -> Closed:
    return Closed(left=3)


@server.tool()
def get_prices() -> dict[str, int]:
    return {"tea": 4}


server.run()
