"""Searching the log. It is read in stretches, and those that cannot hold a matching call are passed by."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from threading import Lock
from typing import Any

import msgspec
from cachetools import LRUCache, cached
from django import forms
from django.db.models import QuerySet
from django.utils.translation import gettext_lazy as _

from audit import bloom
from audit.models import Event, Head
from mcpcenter.models import Block, Call
from mcpcenter.models.base import GRADES
from mcpcenter.queries import recorded
from mcpcenter.queries.access import visible
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.wording import OUTCOMES

BLOCK_EVENTS, SHELF_EVENTS, UNINDEXED_AT_ONCE = 256, 32_768, 1024
SCANNED_AT_FIRST, GROWTH = 16_384, 8
PATIENCE_SECONDS, PATIENCE_FOR_TEXT = 0.2, 0.8
COLUMNS = {"member": "actor", "token": "token_id"} | {name: name for name in recorded.FIELDS[3:]}
KEPT_FILTER_BYTES = 128 << 20
Shelf = tuple[list[tuple[int, int, float, float, bytes]], tuple[int, str] | None]


def _text(label: Any) -> forms.CharField:
    return forms.CharField(label=label, required=False, max_length=500)


def _moment(label: Any) -> forms.DateTimeField:
    return forms.DateTimeField(label=label, required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))


class Paged(forms.Form):
    before = forms.IntegerField(required=False, min_value=1, max_value=2**62, widget=forms.HiddenInput)


class EventCriteria(Paged):
    q = _text(_("Text in the event"))
    subject = forms.CharField(required=False, widget=forms.HiddenInput)
    ticket = forms.CharField(required=False, widget=forms.HiddenInput)


class Criteria(Paged):
    """The console and the API take the same."""

    search = _text(_("Text in the arguments"))
    member = _text(_("Member"))
    server = _text(_("Server"))
    tool = _text(_("Tool"))
    outcome = forms.ChoiceField(label=_("Outcome"), required=False, choices=[("", "–"), *OUTCOMES.items()])
    grade = forms.ChoiceField(label=_("Grade"), required=False, choices=[("", "–"), *GRADES])
    approver = _text(_("Approver"))
    since = _moment(_("Since"))
    until = _moment(_("Until"))
    host = _text(_("Host"))
    token = forms.IntegerField(label=_("Token id"), required=False, min_value=1, max_value=2**62)
    session = _text(_("Session"))
    trace_id = _text(_("Trace id"))
    ticket = _text(_("Ticket"))


@dataclass(frozen=True, slots=True)
class Found:
    events: list[Event]
    before: int | None  # Where to go on, if the log's start was not reached.


def page(actor: Actor, criteria: Mapping[str, Any], size: int) -> Found:
    found = (
        (reached, [recorded.decode(text).seq for text in texts[: size + 1]])
        for reached, texts in matches(actor, criteria, size + 1)
    )
    return _gather(Call, found, size, PATIENCE_FOR_TEXT if criteria.get("search") else PATIENCE_SECONDS)


def page_of_events(events: QuerySet[Any], before: int | None, size: int) -> Found:
    """Of any kind, and so without the calls' index."""
    return _gather(events.model, _scan(events, before, size + 1), size, PATIENCE_SECONDS)


def _scan(events: QuerySet[Any], before: int | None, most: int) -> Iterator[tuple[int, list[int]]]:
    """Stretches grow while they are quick, so a column's own index reaches the log's start in a few steps."""
    (last, oldest), length = _extent(before), SCANNED_AT_FIRST
    numbers = events.order_by("-seq").values_list("seq", flat=True)
    while last >= oldest:
        first, began = max(last - length + 1, oldest), time.monotonic()
        yield first, list(numbers.filter(seq__range=(first, last))[:most])
        last = first - 1
        if (time.monotonic() - began) * GROWTH < PATIENCE_SECONDS / 4:
            length *= GROWTH


def _extent(before: int | None) -> tuple[int, int]:
    """The newest and the oldest number to look at."""
    top = min(Head.objects.get().seq, (before or 2**62) - 1)
    return top, Event.oldest_seq() or top + 1


def _gather(model: type[Event], found: Iterator[tuple[int, list[int]]], size: int, patience: float) -> Found:
    """A page may be short, or empty, and still have a sequel: no request searches for long."""
    deadline, hits, before = time.monotonic() + patience, list[int](), None
    for reached, numbers in found:
        hits += numbers
        if len(hits) > size or time.monotonic() > deadline:
            before = hits[size - 1] if len(hits) > size else reached
            break
    return Found(list(model.objects.filter(seq__in=hits[:size]).order_by("-seq")), before if before != 1 else None)


def matches(actor: Actor, criteria: Mapping[str, Any], most: int | None = None) -> Iterator[tuple[int, list[str]]]:
    """Newest first: where each stretch begins, and the records in it that match."""
    given = {name: value for name, value in criteria.items() if value}
    columns = {COLUMNS[name]: given[name] for name in given.keys() & COLUMNS.keys()}
    times = {f"at__{how}": given[name] for name, how in (("since", "gte"), ("until", "lt")) if name in given}
    calls: QuerySet[Call] = visible(actor, Call).filter(**columns, **times)
    approver, needle = given.get("approver"), msgspec.json.encode(given.get("search", "")).decode()[1:-1].casefold()
    if needle and needle == needle.upper() and "\\" not in needle:  # With no case to fold, the database can look.
        calls = calls.filter(body__contains=needle)
    terms = [f"{name}={value}" for name, value in columns.items()] + [f"approver={approver}"] * bool(approver)
    texts_in = recorded.reader(calls, None if approver or needle else most)
    for first, last in _stretches([*terms, *recorded.grams(needle)], _own_terms(actor), given):
        texts = texts_in(first, last)
        if approver or needle:
            read = zip(texts, map(recorded.decode, texts), strict=True)
            texts = [text for text, call in read if needle in call.text and approver in (None, *call.approvers)]
        yield first, texts


def _own_terms(actor: Actor) -> list[str]:
    """Each call that the actor may see has one of these."""
    if actor.sees_all or actor.member is None:
        return []
    return [f"actor_id={actor.member.pk}", *(f"server={server}" for server in actor.member.servers.all())]


def _stretches(all_of: list[str], any_of: list[str], given: Mapping[str, Any]) -> Iterator[tuple[int, int]]:
    top, oldest = _extent(given.get("before"))
    newest = Block.objects.order_by("-last").values_list("last", "hash").first()
    indexed = max(newest[0] if newest else 0, oldest - 1)
    for last in range(top, indexed, -UNINDEXED_AT_ONCE):
        yield max(last - UNINDEXED_AT_ONCE, indexed) + 1, last
    since, until = (
        given[name].timestamp() if name in given else none for name, none in (("since", 0), ("until", 1e18))
    )
    choices = [list(map(bloom.probes, all_of + own)) for own in [[term] for term in any_of] or [[]]]
    while newest and newest[0] >= oldest:
        blocks, newest = _shelf(*newest)
        for last, first, earliest, latest, bits in blocks:
            if first <= top and latest >= since and earliest <= until:
                for terms in choices:
                    if bloom.may_hold(bits, terms):
                        yield first, min(last, top)
                        break


def _size(shelf: Shelf) -> int:
    return sum(len(block[-1]) + 200 for block in shelf[0])


@cached(LRUCache(KEPT_FILTER_BYTES, _size), lock=Lock())
def _shelf(last: int, its_hash: str) -> Shelf:
    """The blocks down to a round number, and the one below them. An event's hash fixes all that came before it."""
    floor, blocks = (last - 1) // SHELF_EVENTS * SHELF_EVENTS, Block.objects.order_by("-last")
    rows = blocks.filter(last__range=(floor + 1, last)).values_list("last", "first", "earliest", "latest", "bits")
    below = blocks.filter(last__lte=floor).values_list("last", "hash").first()
    return [(*row[:4], bytes(row[4])) for row in rows], below
