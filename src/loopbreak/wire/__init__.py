"""The model APIs' and MCP's content, read once for hosts, frameworks and scan. Standard library only. Private."""
