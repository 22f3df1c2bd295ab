"""Searching the log. It is read in stretches, and those that cannot hold a matching call are passed by."""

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
from mcpcenter.queries.audit_log.search_index import _extent, _stretches
from mcpcenter.queries.audit_log.stored_calls import StoredCall
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.visibility import select_visible

INITIAL_SCAN_EVENTS, SCAN_GROWTH_FACTOR = 16_384, 8
SEARCH_TIMEOUT_SECONDS, TEXT_SEARCH_TIMEOUT_SECONDS = 0.2, 0.8
FILTER_COLUMNS = {"member": "actor", "token": "token_id"} | {
    name: name for name in stored_calls.INDEXED_FIELDS[3:] if name != "tool"
}
EARLIEST, LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
Hit = TypeVar("Hit")


@dataclass(frozen=True, slots=True)
class SearchPage:
    events: Sequence[Event]
    before: int | None  # Where to go on, if the log's start was not reached: an event's number, or a call's rank.


def search_calls(actor: Actor, criteria: Mapping[str, Any], size: int) -> SearchPage:
    """Return a page of calls, the one made last first. Its `before` is the next page's `cursor`."""
    patience = TEXT_SEARCH_TIMEOUT_SECONDS if criteria.get("search") else SEARCH_TIMEOUT_SECONDS
    calls, cursor = _gather(iter_matching_calls(actor, criteria), attrgetter("rank"), size, patience)
    return SearchPage(stored_calls.load_call_rows(calls), cursor)


def search_events(events: QuerySet[Any], before: int | None, size: int) -> SearchPage:
    """Of any kind, and so without the calls' index."""
    numbers, before = _gather(_scan(events, before, size + 1), int, size, SEARCH_TIMEOUT_SECONDS)
    return SearchPage(
        mask_exposed_credentials(list(events.model.objects.filter(seq__in=numbers).order_by("-seq"))), before
    )


def parse_tool_filter(given: str) -> set[str]:
    """Return the names in a filter's text. The whole text is one too, since a resource's name may hold a comma."""
    return {given, *split_names(given)}


def _scan(events: QuerySet[Any], before: int | None, most: int) -> Iterator[tuple[int, list[int]]]:
    """Stretches grow while they are quick, so a column's own index reaches the log's start in a few steps."""
    (last, oldest), length = _extent(before), INITIAL_SCAN_EVENTS
    numbers = events.order_by("-seq").values_list("seq", flat=True)
    while last >= oldest:
        first, began = max(last - length + 1, oldest), time.monotonic()
        yield first, list(numbers.filter(seq__range=(first, last))[:most])
        last = first - 1
        if (time.monotonic() - began) * SCAN_GROWTH_FACTOR < SEARCH_TIMEOUT_SECONDS / 4:
            length *= SCAN_GROWTH_FACTOR


def _gather(
    found: Iterator[tuple[int, list[Hit]]], position: Callable[[Hit], int], size: int, patience: float
) -> tuple[list[Hit], int | None]:
    """Return a page's hits and where to go on. A page may be short, or empty, since no request searches for long."""
    deadline = time.monotonic() + patience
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
    limit = _rank_limit(actor, given)
    since, until = given.get("since", EARLIEST), given.get("until", LATEST)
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
    terms = [f"{name}={value}" for name, value in columns.items()] + [f"approver={approver}"] * bool(approver)
    # The index holds whole names, so it cannot rule a stretch out for a pattern.
    indexed_names = () if any(map(is_pattern, tools.texts)) else tools.texts
    any_of = [_own_terms(actor), [f"tool={name}" for name in indexed_names]]
    calls_in = stored_calls.build_range_reader(calls)
    waiting: list[StoredCall] = []
    for first, last in _stretches(
        [*terms, *stored_calls.split_ngrams(needle)], any_of, stored_calls.rank_to_place(limit), since, until
    ):
        waiting += filter(is_match, calls_in(first, last))
        reached = stored_calls.place_to_rank(first)
        if reached < limit:
            yield reached, _last_made_first([call for call in waiting if call.rank >= reached])
            waiting = [call for call in waiting if call.rank < reached]
    yield 0, _last_made_first(waiting)


def _last_made_first(calls: list[StoredCall]) -> list[StoredCall]:
    return sorted(calls, key=attrgetter("rank"), reverse=True)


def _rank_limit(actor: Actor, given: Mapping[str, Any]) -> int:
    """Return the rank below which to search: that of the `cursor`, or of the call or event that `before` numbers."""
    limit: int = given.get("cursor", 2**62)
    if before := given.get("before"):
        named = stored_calls.read_calls(select_visible(actor, Call).filter(seq=before))
        limit = min(limit, named[0].rank if named else stored_calls.place_to_rank(before))
    return limit


def _own_terms(actor: Actor) -> list[str]:
    """Each call that the actor may see has one of these."""
    if actor.sees_all or actor.member is None:
        return []
    return [f"actor_id={actor.member.pk}", *(f"server={server}" for server in actor.member.servers.all())]
