"""Commits one batch of events, each only under the policy that it was decided by."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from django.db import DataError, IntegrityError

from audit.log import Entry, Position, append_at, recording
from mcpcenter.actions.stale import Stale
from mcpcenter.actions.usage import take
from mcpcenter.policy.limits import Count

logger = logging.getLogger(__name__)


class LogUnavailable(Exception):
    pass


@dataclass(slots=True)
class PendingEvent:
    entry: Entry
    policy_version: int | None = None
    written: asyncio.Future[int] | None = None
    counts: Sequence[Count] = ()

    def holds_at(self, head: Position) -> bool:
        return self.policy_version in (None, head.policy_version)


class BatchCommitter:
    def __init__(self) -> None:
        self._left: Position | None = None  # Where the last batch left the head.
        self._is_alone = False  # Whether that batch found it where the one before had left it.

    def commit(self, batch: list[PendingEvent]) -> Sequence[int | Exception]:
        """Each event's number, or why it has none."""
        try:
            return self._where_it_was_left(batch) or self._wherever_it_is(batch)
        except (IntegrityError, DataError) as error:
            if len(batch) > 1:  # One bad event must not fail the others.
                return [result for item in batch for result in self.commit([item])]
            logger.error("An event was not written: %s", error)
            return [LogUnavailable()]

    def _where_it_was_left(self, batch: list[PendingEvent]) -> range | None:
        head = self._left
        if not (head and self._is_alone and all(item.holds_at(head) and not item.counts for item in batch)):
            return None
        if not (moved := append_at(head, [item.entry for item in batch])):
            return None
        self._left = moved
        return range(head.seq + 1, moved.seq + 1)

    def _wherever_it_is(self, batch: list[PendingEvent]) -> list[int | Exception]:
        with recording() as log:
            overs = take([item.counts if item.holds_at(log.found) else () for item in batch])
            results: list[int | Exception] = [
                (over or log.append(item.entry)) if item.holds_at(log.found) else Stale()
                for item, over in zip(batch, overs, strict=True)
            ]
        self._is_alone, self._left = log.found == self._left, log.left or log.found
        return results
