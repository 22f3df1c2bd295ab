"""Todo."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from threading import Lock

from cachetools import LRUCache, cached

from audit import bloom
from audit.models import Event, Head
from mcpcenter.models import Block

BLOCK_EVENTS, BLOCK_GROUP_EVENTS, UNINDEXED_BATCH_EVENTS = 256, 32_768, 1024
MAX_CACHED_FILTER_BYTES = 128 << 20
BlockGroup = tuple[list[tuple[int, int, int, float, float, bytes]], tuple[int, str] | None]


def _extent(before: int | None) -> tuple[int, int]:
    """The newest and the oldest number to look at."""
    top = min(Head.objects.get().seq, (before or 2**62) - 1)
    return top, Event.find_oldest_seq() or top + 1


def _stretches(
    all_of: list[str], any_of: list[list[str]], last_place: int, since: datetime, until: datetime
) -> Iterator[tuple[int, int]]:
    """Yield, newest first, the stretches in which a call may end that was made in the period and up to `last_place`.

    The call has all the terms of `all_of`, and one term of each list in `any_of` that is not empty.
    """
    top, oldest = _extent(None)
    newest = Block.objects.order_by("-last").values_list("last", "hash").first()
    indexed = max(newest[0] if newest else 0, oldest - 1)
    for last in range(top, indexed, -UNINDEXED_BATCH_EVENTS):
        yield max(last - UNINDEXED_BATCH_EVENTS, indexed) + 1, last
    start, end = since.timestamp(), until.timestamp()
    required = [bloom.compute_probes(term) for term in chain(all_of, *(terms for terms in any_of if len(terms) == 1))]
    choices = [[[bloom.compute_probes(term)] for term in terms] for terms in any_of if len(terms) > 1]
    while newest and newest[0] >= oldest:
        blocks, newest = _shelf(*newest)
        for last, first, first_place, earliest, latest, bits in blocks:
            is_in_range = first <= top and first_place <= last_place and latest >= start and earliest <= end
            if is_in_range and bloom.may_contain(bits, required) and _may_hold_one_of_each(bits, choices):
                yield first, min(last, top)


def _may_hold_one_of_each(bits: bytes, choices: list[list[list[range]]]) -> bool:
    return all(any(bloom.may_contain(bits, term) for term in terms) for terms in choices)


def _size(shelf: BlockGroup) -> int:
    return sum(len(block[-1]) + 200 for block in shelf[0])


@cached(LRUCache(MAX_CACHED_FILTER_BYTES, _size), lock=Lock())
def _shelf(last: int, its_hash: str) -> BlockGroup:
    """The blocks down to a round number, and the one below them. An event's hash fixes all that came before it."""
    floor, blocks = (last - 1) // BLOCK_GROUP_EVENTS * BLOCK_GROUP_EVENTS, Block.objects.order_by("-last")
    rows = blocks.filter(last__range=(floor + 1, last)).values_list(
        "last", "first", "first_place", "earliest", "latest", "bits"
    )
    below = blocks.filter(last__lte=floor).values_list("last", "hash").first()
    return [(*row[:5], bytes(row[5])) for row in rows], below
