"""Searching calls. The log is read in stretches, and those that cannot match are passed by."""

import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from cachetools import LRUCache
from django import forms
from django.db.models import QuerySet
from django.utils.translation import gettext_lazy as _

from audit import bloom
from audit.models import Event, Head
from mcpcenter.models import Block, BlockTerms, Call
from mcpcenter.models.base import GRADES
from mcpcenter.queries import recorded
from mcpcenter.queries.access import visible
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.wording import OUTCOMES

BLOCK_EVENTS = 1024
PATIENCE_SECONDS, PATIENCE_FOR_TEXT = 0.2, 0.8
COLUMNS = {"member": "actor", "token": "token_id"} | {name: name for name in recorded.FIELDS[3:]}
_filters: LRUCache[tuple[int, int], bytes] = LRUCache(64 << 20, getsizeof=len)
_caching = threading.Lock()


def _text(label: Any) -> forms.CharField:
    return forms.CharField(label=label, required=False, max_length=500)


def _moment(label: Any) -> forms.DateTimeField:
    return forms.DateTimeField(label=label, required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))


class Criteria(forms.Form):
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
    before = forms.IntegerField(required=False, min_value=1, max_value=2**62, widget=forms.HiddenInput)


@dataclass(frozen=True, slots=True)
class Found:
    calls: list[Call]
    before: int | None  # Where to go on, if the log's start was not reached.


def page(actor: Actor, criteria: Mapping[str, Any], size: int) -> Found:
    """It may be short, or empty, and still have a sequel: no request searches for long."""
    deadline = time.monotonic() + (PATIENCE_FOR_TEXT if criteria.get("search") else PATIENCE_SECONDS)
    hits: list[int] = []
    before = None
    for reached, texts in matches(actor, criteria, size + 1):
        hits += [recorded.decode(text).seq for text in texts[: size + 1]]
        if len(hits) > size or time.monotonic() > deadline:
            before = hits[size - 1] if len(hits) > size else reached
            break
    return Found(list(Call.objects.filter(seq__in=hits[:size]).order_by("-seq")), before if before != 1 else None)


def matches(actor: Actor, criteria: Mapping[str, Any], most: int | None = None) -> Iterator[tuple[int, list[str]]]:
    """Newest first: where each stretch begins, and the records in it that match."""
    given = {name: value for name, value in criteria.items() if value}
    columns = {COLUMNS[name]: given[name] for name in given.keys() & COLUMNS.keys()}
    times = {f"at__{how}": given[name] for name, how in (("since", "gte"), ("until", "lt")) if name in given}
    calls: QuerySet[Call] = visible(actor, Call).filter(**columns, **times)
    approver, needle = given.get("approver"), msgspec.json.encode(given.get("search", "")).decode()[1:-1].casefold()
    terms = [f"{name}={value}" for name, value in columns.items()] + [f"approver={approver}"] * bool(approver)
    for first, last in _stretches([*terms, *recorded.grams(needle)], _own_terms(actor), given):
        texts = recorded.bodies(calls, first, last, None if approver or needle else most)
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
    top = min(Head.objects.get().seq, given.get("before", 2**62) - 1)
    oldest = Event.objects.order_by("seq").values_list("seq", flat=True).first() or top + 1
    known = Block.objects.filter(first__lte=top, last__gte=oldest).order_by("-last")
    blocks = list(known.values_list("last", "digest", "first", "earliest", "latest"))
    indexed = blocks[0][0] if blocks else oldest - 1
    for last in range(top, indexed, -BLOCK_EVENTS):
        yield max(last - BLOCK_EVENTS, indexed) + 1, last
    since, until = (
        given[name].timestamp() if name in given else none for name, none in (("since", 0), ("until", 1e18))
    )
    needed, either = list(map(bloom.probes, all_of)), list(map(bloom.probes, any_of))
    for last, digest, first, earliest, latest in blocks:
        if latest >= since and earliest <= until:
            bits = _filter_of(last, digest) if needed or either else b""
            if all(bloom.may_hold(bits, term) for term in needed) and (
                not either or any(bloom.may_hold(bits, term) for term in either)
            ):
                yield first, min(last, top)


def _filter_of(last: int, digest: int) -> bytes:
    with _caching:
        if (last, digest) not in _filters:
            for key, bits in _loaded(last):
                _filters[key] = bits
        return _filters.get((last, digest), b"\xff")


def _loaded(last: int) -> list[tuple[tuple[int, int], bytes]]:
    rows = BlockTerms.objects.filter(block__lte=last).order_by("-block").values_list("block", "block__digest", "bits")
    return [((block, digest), bytes(bits)) for block, digest, bits in rows[:200]]
