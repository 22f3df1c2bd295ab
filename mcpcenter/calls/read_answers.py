"""Reads an answer, which is a dict with either a `result` or an `error`, as on the wire."""

from mcp.shared.exceptions import MCPError

from mcpcenter.policy.results import paging
from mcpcenter.policy.types import Json


def unwrap(answer: Json) -> Json:
    """Return an answer's result, or raise its error."""
    if error := answer.get("error"):
        raise MCPError(error["code"], error["message"], error.get("data"))
    result: Json = answer["result"]
    return result


def extract_text(answer: Json) -> str:
    """Return the texts of a result joined by line breaks, or the message of an error."""
    parts = answer.get("result", {}).get("content")
    if isinstance(parts, list):
        return "\n".join(filter(None, map(paging.get_part_text, parts)))
    return answer.get("error", {}).get("message") or ""
