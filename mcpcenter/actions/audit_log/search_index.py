"""This module builds the blocks of the search index, by which a search skips most of the audit log."""

from audit import bloom
from audit.models import Event
from mcpcenter.models import Block
from mcpcenter.queries.audit_log import stored_calls
from mcpcenter.queries.audit_log.stored_calls import StoredCall

MAX_TERMS = bloom.MAX_FILTER_BYTES * 4  # With more, a filter is too full to rule anything out.
MATCH_EVERYTHING = b"\xff"


def build_block(first: int, last: int, calls: list[StoredCall]) -> Block:
    """Return the unsaved block for a range of events, given the calls that end in it."""
    last_hash = Event.objects.filter(seq=last).values_list("hash", flat=True).first() or ""
    block = Block(first=first, last=last, hash=last_hash, bits=_build_filter(calls))
    set_block_bounds(block, calls)
    return block


def set_block_bounds(block: Block, calls: list[StoredCall]) -> None:
    """Note in a block when and where in the log the calls that end in it were made."""
    times = [call.started_at.timestamp() for call in calls] or [0]
    block.earliest = min(times)
    block.latest = max(times)
    block.first_place = min([block.first, *(stored_calls.rank_to_place(call.rank) for call in calls)])


def _build_filter(calls: list[StoredCall]) -> bytes:
    terms = {term for call in calls for term in call.record.iter_index_terms()}
    for text in {call.record.searchable_text for call in calls}:
        if len(terms) > MAX_TERMS:
            break
        terms |= stored_calls.split_ngrams(text)
    return MATCH_EVERYTHING if len(terms) > MAX_TERMS else bloom.build_filter(terms)
