"""This module searches the audit log. It reads ranges of events backwards, and skips those that cannot match."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, TypeVar

from django.db.models import QuerySet

from audit.models import Event
from mcpcenter.models import Call
from mcpcenter.policy.masks.secret_encodings import escape_for_json
from mcpcenter.policy.patterns import Patterns, is_pattern
from mcpcenter.policy.tools.name_matching import split_names
from mcpcenter.queries.audit_log import stored_calls
from mcpcenter.queries.audit_log.credential_masking import mask_exposed_credentials
from mcpcenter.queries.audit_log.search_index import find_search_bounds, iter_candidate_ranges
from mcpcenter.queries.audit_log.stored_calls import StoredCall
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.visibility import select_visible

INITIAL_SCAN_EVENTS = 16_384
SCAN_GROWTH_FACTOR = 8
SEARCH_TIMEOUT_SECONDS = 0.2
TEXT_SEARCH_TIMEOUT_SECONDS = 0.8
# The criteria that must equal a column, each with that column.
FILTER_COLUMNS = {
    "member": "actor",
    "token": "token_id",
    "host": "host",
    "server": "server",
    "grade": "grade",
    "outcome": "outcome",
    "session": "session",
    "trace_id": "trace_id",
    "ticket": "ticket",
}
EARLIEST = datetime.min.replace(tzinfo=UTC)
LATEST = datetime.max.replace(tzinfo=UTC)
Hit = TypeVar("Hit")


@dataclass(frozen=True, slots=True)
class SearchPage:
    """This is one page of search results, with the position at which the next page begins."""

    events: Sequence[Event]
    before: int | None  # An event's number or a call's rank, or None once the log's start is reached.


def search_calls(actor: Actor, criteria: Mapping[str, Any], size: int) -> SearchPage:
    """Return a page of calls, the one made last first. Its `before` is the next page's `cursor`."""
    timeout = TEXT_SEARCH_TIMEOUT_SECONDS if criteria.get("search") else SEARCH_TIMEOUT_SECONDS
    calls, cursor = _collect_page(iter_matching_calls(actor, criteria), attrgetter("rank"), size, timeout)
    return SearchPage(stored_calls.load_call_rows(calls), cursor)


def search_events(events: QuerySet[Any], before: int | None, size: int) -> SearchPage:
    """Return a page of these events, newest first. They can be of any kind, so the index of calls is not used."""
    numbers, before = _collect_page(_scan_events(events, before, size + 1), int, size, SEARCH_TIMEOUT_SECONDS)
    rows = list(events.model.objects.filter(seq__in=numbers).order_by("-seq"))
    return SearchPage(mask_exposed_credentials(rows), before)


def parse_tool_filter(given: str) -> set[str]:
    """Return the names in a filter's text. The whole text is one too, since a resource's name may hold a comma."""
    return {given, *split_names(given)}


def _scan_events(events: QuerySet[Any], before: int | None, limit: int) -> Iterator[tuple[int, list[int]]]:
    """Yield, for each range from the newest back, its first number and the numbers of up to `limit` matches.

    Ranges grow while they are quick, so a column's own index reaches the log's start in a few steps.
    """
    last, oldest = find_search_bounds(before)
    length = INITIAL_SCAN_EVENTS
    numbers = events.order_by("-seq").values_list("seq", flat=True)
    while last >= oldest:
        first = max(last - length + 1, oldest)
        began = time.monotonic()
        yield first, list(numbers.filter(seq__range=(first, last))[:limit])
        last = first - 1
        if (time.monotonic() - began) * SCAN_GROWTH_FACTOR < SEARCH_TIMEOUT_SECONDS / 4:
            length *= SCAN_GROWTH_FACTOR


def _collect_page(
    found: Iterator[tuple[int, list[Hit]]], position: Callable[[Hit], int], size: int, timeout: float
) -> tuple[list[Hit], int | None]:
    """Return a page's hits and the next page's position. A page is short, or empty, if the timeout passes first."""
    deadline = time.monotonic() + timeout
    hits: list[Hit] = []
    for reached, more in found:
        hits += more
        if len(hits) > size:
            return hits[:size], position(hits[size - 1])
        if time.monotonic() > deadline:
            return hits, reached if reached > 1 else None
    return hits, None


def iter_matching_calls(actor: Actor, criteria: Mapping[str, Any]) -> Iterator[tuple[int, list[StoredCall]]]:
    """Yield the matching calls in batches, the one made last first, each batch with the rank that it reaches down to.

    The log is read backwards by the calls' ends. A call ends after it is made, so once the reading has passed a place,
    every call made since then has been seen. A call that was made earlier waits here until the reading gets to it.
    """
    given = {name: value for name, value in criteria.items() if value}
    columns = {FILTER_COLUMNS[name]: given[name] for name in given.keys() & FILTER_COLUMNS.keys()}
    limit = _find_rank_limit(actor, given)
    since = given.get("since", EARLIEST)
    until = given.get("until", LATEST)
    tools = Patterns(parse_tool_filter(given["tool"]) if "tool" in given else ())
    approver = given.get("approver")
    needle = escape_for_json(given.get("search", "")).casefold()

    def is_match(call: StoredCall) -> bool:
        return (
            call.rank < limit
            and since <= call.started_at < until
            and (not tools or any(name in tools for name in (call.record.tool, call.record.name) if name))
            and (approver is None or approver in call.record.approvers)
            and (not needle or needle in call.record.searchable_text)
        )

    calls: QuerySet[Call] = select_visible(actor, Call).filter(stored_calls.build_rank_filter(limit), **columns)
    if needle and needle == needle.upper() and "\\" not in needle:  # With no case to fold, the database can look.
        calls = calls.filter(body__contains=needle)
    all_of = [f"{name}={value}" for name, value in columns.items()]
    if approver:
        all_of.append(f"approver={approver}")
    all_of += stored_calls.split_ngrams(needle)
    # The index holds whole names, so it cannot rule a range out for a pattern.
    indexed_names = () if any(map(is_pattern, tools.texts)) else tools.texts
    any_of = [_list_visibility_terms(actor), [f"tool={name}" for name in indexed_names]]
    read_range = stored_calls.build_range_reader(calls)
    waiting: list[StoredCall] = []
    for first, last in iter_candidate_ranges(all_of, any_of, stored_calls.rank_to_place(limit), since, until):
        waiting += filter(is_match, read_range(first, last))
        reached = stored_calls.place_to_rank(first)
        if reached < limit:
            yield reached, _sort_newest_first([call for call in waiting if call.rank >= reached])
            waiting = [call for call in waiting if call.rank < reached]
    yield 0, _sort_newest_first(waiting)


def _sort_newest_first(calls: list[StoredCall]) -> list[StoredCall]:
    return sorted(calls, key=attrgetter("rank"), reverse=True)


def _find_rank_limit(actor: Actor, given: Mapping[str, Any]) -> int:
    """Return the rank below which to search: that of the `cursor`, or of the call or event that `before` numbers."""
    limit: int = given.get("cursor", stored_calls.MAX_POSITION)
    if before := given.get("before"):
        named = stored_calls.read_calls(select_visible(actor, Call).filter(seq=before))
        limit = min(limit, named[0].rank if named else stored_calls.place_to_rank(before))
    return limit


def _list_visibility_terms(actor: Actor) -> list[str]:
    """Return index terms of which each call that the actor may see has one, or none if they see all."""
    if actor.sees_all or actor.member is None:
        return []
    return [f"actor_id={actor.member.pk}", *(f"server={server}" for server in actor.member.servers.all())]
