"""This module uses the Bloom filters of the log's blocks to find the ranges of events that a search has to read."""

from collections.abc import Iterator
from datetime import datetime
from threading import Lock

from cachetools import LRUCache, cached

from audit import bloom
from audit.models import Event, Head
from mcpcenter.models import Block
from mcpcenter.queries.audit_log.stored_calls import MAX_POSITION

BLOCK_EVENTS = 256
BLOCK_GROUP_EVENTS = 32_768  # The blocks of this many events are loaded and cached together.
UNINDEXED_BATCH_EVENTS = 1024
MAX_CACHED_FILTER_BYTES = 128 << 20
# The rows of some blocks, newest first, and the last event number and hash of the block below them.
BlockGroup = tuple[list[tuple[int, int, int, float, float, bytes]], tuple[int, str] | None]


def find_search_bounds(before: int | None) -> tuple[int, int]:
    """Return the numbers of the newest and the oldest event to search. The newest is below `before`."""
    top = min(Head.objects.get().seq, (before or MAX_POSITION) - 1)
    return top, Event.find_oldest_seq() or top + 1


def iter_candidate_ranges(
    all_of: list[str], any_of: list[list[str]], last_place: int, since: datetime, until: datetime
) -> Iterator[tuple[int, int]]:
    """Yield, newest first, the ranges in which a call may end that was made in the period and up to `last_place`.

    The call has all the terms of `all_of`, and one term of each list in `any_of` that is not empty.
    """
    top, oldest = find_search_bounds(None)
    newest = Block.objects.order_by("-last").values_list("last", "hash").first()
    indexed = max(newest[0] if newest else 0, oldest - 1)
    for last in range(top, indexed, -UNINDEXED_BATCH_EVENTS):
        yield max(last - UNINDEXED_BATCH_EVENTS, indexed) + 1, last
    start = since.timestamp()
    end = until.timestamp()
    required = [bloom.compute_probes(term) for term in all_of]
    choices = []
    for terms in any_of:
        if len(terms) == 1:
            required.append(bloom.compute_probes(terms[0]))
        elif terms:
            choices.append([[bloom.compute_probes(term)] for term in terms])
    while newest and newest[0] >= oldest:
        blocks, newest = _load_block_group(*newest)
        for last, first, first_place, earliest, latest, bits in blocks:
            is_in_range = first <= top and first_place <= last_place and latest >= start and earliest <= end
            if is_in_range and bloom.may_contain(bits, required) and _may_contain_one_of_each(bits, choices):
                yield first, min(last, top)


def _may_contain_one_of_each(bits: bytes, choices: list[list[list[range]]]) -> bool:
    return all(any(bloom.may_contain(bits, term) for term in terms) for terms in choices)


def _estimate_size(group: BlockGroup) -> int:
    return sum(len(block[-1]) + 200 for block in group[0])


@cached(LRUCache(MAX_CACHED_FILTER_BYTES, _estimate_size), lock=Lock())
def _load_block_group(last: int, last_hash: str) -> BlockGroup:
    """Return the blocks from `last` down to a multiple of BLOCK_GROUP_EVENTS, and the key of the next group.

    `last_hash` is only part of the cache key. An event's hash covers all earlier events, so no entry can be stale.
    """
    floor = (last - 1) // BLOCK_GROUP_EVENTS * BLOCK_GROUP_EVENTS
    blocks = Block.objects.order_by("-last")
    rows = blocks.filter(last__range=(floor + 1, last)).values_list(
        "last", "first", "first_place", "earliest", "latest", "bits"
    )
    below = blocks.filter(last__lte=floor).values_list("last", "hash").first()
    return [(*row[:5], bytes(row[5])) for row in rows], below
