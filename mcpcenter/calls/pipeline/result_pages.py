"""Cuts a long result into pages that fit the host which asks for it, and adds the center's notices to each.

Some hosts show their model only `structuredContent` when there is one. So a result that is paged or has a notice is
sent as text alone, and a tool that can be paged is listed without its `outputSchema`.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import msgspec
from django.utils.translation import gettext as _
from msgspec.structs import replace

from mcpcenter.calls.pipeline import notices
from mcpcenter.calls.pipeline.notices import TICKET_KEY
from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.hosts.types import ResultLimit
from mcpcenter.policy.results import paging
from mcpcenter.policy.results.paging import TextSize
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Json, ToolKind

TICKET_PATTERN = re.compile(r"(?P<id>[0-9a-f]{16})(?:-(?P<page>[1-9][0-9]{0,6})(?:-(?P<offset>[1-9][0-9]{0,9}))?)?")
ROOM_FOR_NOTICES = TextSize(characters=800, bytes=1200, lines=20, json_bytes=1200)
NO_HOST_LIMIT = ResultLimit()


class PagePosition(NamedTuple):
    """Names a page to `center_continue`: `ID`, `ID-PAGE`, or `ID-PAGE-OFFSET` for the rest of a page."""

    ticket_id: str
    page: int = 1
    offset: int = 0

    @classmethod
    def parse(cls, text: str) -> "PagePosition | None":
        """Return the position that a ticket's text names, or None if it is no ticket."""
        found = TICKET_PATTERN.fullmatch(text)
        return cls(found["id"], int(found["page"] or 1), int(found["offset"] or 0)) if found else None

    def __str__(self) -> str:
        if self.offset:
            return f"{self.ticket_id}-{self.page}-{self.offset}"
        return f"{self.ticket_id}-{self.page}" if self.page > 1 else self.ticket_id


class ResultPage(msgspec.Struct, omit_defaults=True):
    """Holds a server's answer or one page of it, as it is stored. Notices are added when it is handed out."""

    result: Json | None = None
    error: Json | None = None
    notes: Json = {}  # What the center has to say of it, by `_meta` key.
    number: int = 1
    count: int = 1
    total: int = 0  # The characters on all pages.


@dataclass(frozen=True, slots=True)
class PageLimit:
    """Holds the two limits that a page must keep: the tool's and the host's."""

    characters: int  # The tool's `max_result_chars`.
    host: ResultLimit

    def get_host_size(self, *, is_error: bool) -> TextSize:
        """Return how much text the host takes beside the center's notices."""
        json_bytes = self.host.error_bytes if is_error else paging.UNLIMITED
        return TextSize(bytes=self.host.bytes, lines=self.host.lines, json_bytes=json_bytes).minus(ROOM_FOR_NOTICES)

    def get_page_size(self, *, is_error: bool) -> TextSize:
        """Return how much of a result goes on one page."""
        characters = max(self.characters - ROOM_FOR_NOTICES.characters, self.characters // 2)
        return self.get_host_size(is_error=is_error)._replace(characters=characters)


def get_page_limit(requested_kind: ToolKind, tool: Tool, client_name: str | None) -> PageLimit | None:
    """Return the size of pages for a tool and a host, or None for no paging. Only a tool's call can be continued."""
    return _build_page_limit(tool.max_result_chars, client_name or "") if requested_kind is ToolKind.TOOL else None


@lru_cache(maxsize=1024)
def _build_page_limit(characters: int, client_name: str) -> PageLimit | None:
    if not characters:
        return None
    # A host's `clientInfo.name` begins with the name that it has here, as in `codex-mcp-client`.
    known = (host.result_limit for host in HOSTS.values() if client_name.lower().startswith(host.name))
    return PageLimit(characters, next(known, NO_HOST_LIMIT))


def split(whole: ResultPage, limit: PageLimit | None) -> list[ResultPage]:
    """Return the answer as it is if it fits, and otherwise its pages."""
    if limit is None:
        return [whole]
    result = _error_as_result(whole.error) if whole.error else whole.result or {}
    if not isinstance(result.get("content", []), list):
        return [whole]
    if whole.notes:
        result = paging.move_structure_to_text(result)
    if _fits(result, limit):
        is_unchanged = whole.error or result is whole.result
        return [whole if is_unchanged else replace(whole, result=result)]
    result = paging.move_structure_to_text(result)
    if _fits(result, limit):
        return [replace(whole, result=result, notes=whole.notes | {notices.UNSTRUCTURED_KEY: True})]
    first, *rest = paging.paginate(result["content"], limit.get_page_size(is_error=bool(result.get("isError"))))
    page = ResultPage(notes=whole.notes, count=len(rest) + 1, total=paging.count_characters(result["content"]))
    later = [replace(page, result={"content": content}, number=number) for number, content in enumerate(rest, 2)]
    return [replace(page, result=result | {"content": first}), *later]


def join(pages: list[ResultPage]) -> ResultPage:
    """Return the pages of one answer as a single one."""
    results = [page.result or {} for page in pages]
    content = [part for result in results for part in result["content"]]
    return ResultPage(results[0] | {"content": content}, notes=pages[0].notes)


def _error_as_result(error: Json) -> Json:
    """Return an error as a tool's result, since only a result can carry a ticket for its next page."""
    data = [msgspec.json.encode(error["data"]).decode()] if "data" in error else []
    texts = [f"MCP error {error['code']}: {error['message']}", *data]
    return {"content": [{"type": "text", "text": text} for text in texts], "isError": True}


def _fits(result: Json, limit: PageLimit) -> bool:
    """Return whether a result can be handed out as one page."""
    texts = paging.list_part_texts(result.get("content", []))
    structure = [msgspec.json.encode(result["structuredContent"]).decode()] if "structuredContent" in result else []
    if max(sum(map(len, texts)), sum(map(len, structure))) > limit.characters:
        return False
    if limit.host is NO_HOST_LIMIT:
        return True
    # Some hosts show their model both.
    return limit.get_host_size(is_error=bool(result.get("isError"))).can_hold(paging.measure_texts(texts + structure))


def present(page: ResultPage, ticket_id: str, following: PagePosition | None = None) -> Json:
    """Return the answer for a page, with its notices. `following` is where the rest of a page that was cut begins."""
    answer = notices.add(page.notes, {"error": page.error} if page.error else {"result": page.result})
    if not page.total:
        return answer
    if following:
        text = _(
            "[MCP Center: %(total)d characters in all. This is part of page %(number)d of %(count)d. "
            'For the next, call center_continue with {"ticket": "%(next)s"}.]'
        )
    elif page.number < page.count:
        following = PagePosition(ticket_id, page.number + 1)
        text = _(
            "[MCP Center: %(total)d characters in all. This is page %(number)d of %(count)d. "
            'For the next, call center_continue with {"ticket": "%(next)s"}.]'
        )
    else:
        text = _("[MCP Center: %(total)d characters in all. This is page %(number)d, the last.]")
    text %= {"total": page.total, "number": page.number, "count": page.count, "next": str(following)}
    meta = {TICKET_KEY: str(following)} if following else {}
    # Claude Code trims the end of an error, which would lose the line break at which the page was cut.
    closing = [_("[MCP Center: this error goes on.]")] if following and answer["result"].get("isError") else []
    return {"result": notices.add_texts(answer["result"], meta, before=[text], after=closing)}


def present_stored(stored: Json, position: PagePosition, limit: PageLimit | None, notes: Json) -> Json:
    """Return the answer for a stored page, with more notes. A page that was cut for another host is cut again."""
    page = msgspec.convert(stored, ResultPage)
    page.notes = page.notes | notes
    if position.offset:
        result = _error_as_result(page.error) if page.error else paging.move_structure_to_text(page.result or {})
        parts = result["content"] if isinstance(result.get("content"), list) else []
        rest = {"content": paging.skip_characters(parts, position.offset)}
        page = replace(page, result=rest, error=None, total=page.total or paging.count_characters(parts))
    first, *more = split(page, limit)
    if not more:
        return present(first, position.ticket_id)
    assert first.result
    following = position._replace(offset=position.offset + paging.count_characters(first.result["content"]))
    first = replace(first, number=page.number, count=page.count, total=page.total or first.total)
    return present(first, position.ticket_id, following)


def as_tool_result(stored: Json) -> Json:
    """Return a stored resource or prompt as text, which is how `center_continue` gives it."""
    result = stored.get("result")
    if result is None or "content" in result:
        return stored
    return stored | {"result": {"content": [{"type": "text", "text": msgspec.json.encode(result).decode()}]}}


def to_stored(pages: list[ResultPage]) -> list[Json]:
    """Return pages as the plain values in which tickets and runs store them."""
    return [msgspec.structs.asdict(page) for page in pages]
