"""This example MCP server reads a sample repository, and files merge requests against it."""

import json
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import Field

REPOSITORY = Path(__file__).resolve().parent / "repository"
MERGE_REQUESTS = Path.home() / "merge-requests.jsonl"
READ_ONLY = ToolAnnotations(read_only_hint=True)
server = MCPServer("repo", log_level="WARNING")


@server.tool(annotations=READ_ONLY)
def read_file(path: Annotated[str, Field(description="A path in the repository, such as README.md")]) -> str:
    """Read a file of the repository."""
    file = (REPOSITORY / path).resolve()
    if not file.is_relative_to(REPOSITORY) or not file.is_file():
        raise ToolError(f"The repository has no file {path}.")
    return file.read_text(encoding="utf-8")


@server.tool(annotations=READ_ONLY)
def search_code(text: Annotated[str, Field(description="What to look for, such as refund")]) -> str:
    """Find the lines of the repository that hold a text."""
    matches = []
    for file in sorted(REPOSITORY.rglob("*.*")):
        if file.suffix not in (".md", ".sql"):
            continue
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            if text.casefold() in line.casefold():
                matches.append(f"{file.relative_to(REPOSITORY)}:{number}: {line}")
    return "\n".join(matches) or "Nothing was found."


@server.tool()
def create_merge_request(title: str, source_branch: str, target_branch: str = "main") -> str:
    """Create a merge request."""
    with MERGE_REQUESTS.open("a+", encoding="utf-8") as file:
        file.write(json.dumps({"title": title, "from": source_branch, "to": target_branch}) + "\n")
        file.seek(0)
        number = len(file.readlines())
    return f"Created merge request !{number}: {title} ({source_branch} into {target_branch})"


if __name__ == "__main__":
    server.run()
