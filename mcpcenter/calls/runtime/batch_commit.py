"""Commits one batch of events, each only under the policy by which its call was decided."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from django.db import DataError, IntegrityError

from audit.log import Entry, Position, append_at, log_transaction
from mcpcenter.actions.calls.limit_usage import count_calls
from mcpcenter.actions.calls.stale_decisions import StaleDecision, is_current
from mcpcenter.policy.limits import Quota

logger = logging.getLogger(__name__)


class LogUnavailable(Exception):
    """The audit log cannot be written, so no call may start."""


@dataclass(slots=True)
class PendingEvent:
    """Holds an event until it is committed, with the conditions under which it may be."""

    entry: Entry
    policy_version: int | None = None
    written: asyncio.Future[int] | None = None
    counts: Sequence[Quota] = ()


class BatchCommitter:
    """Commits batches, and saves reading the log's head for as long as no other writer moves it."""

    def __init__(self) -> None:
        self._last_head: Position | None = None  # Where the last batch left the head.
        self._is_only_writer = False  # Whether that batch found the head where the one before had left it.

    def commit(self, batch: list[PendingEvent]) -> Sequence[int | Exception]:
        """Return each event's number, or the exception that says why it was not written."""
        try:
            return self._commit_at_last_head(batch) or self._commit_under_lock(batch)
        except (IntegrityError, DataError) as error:
            if len(batch) > 1:  # One bad event must not fail the others.
                return [result for event in batch for result in self.commit([event])]
            logger.error("An event was not written: %s", error)
            return [LogUnavailable()]

    def _commit_at_last_head(self, batch: list[PendingEvent]) -> range | None:
        """Append on the condition that the head has not moved. Return None if the batch needs the head's lock."""
        head = self._last_head
        if head is None or not self._is_only_writer:
            return None
        if any(event.counts or not is_current(event.policy_version, head) for event in batch):
            return None
        new_head = append_at(head, [event.entry for event in batch])
        if new_head is None:
            return None
        self._last_head = new_head
        return range(head.seq + 1, new_head.seq + 1)

    def _commit_under_lock(self, batch: list[PendingEvent]) -> list[int | Exception]:
        results: list[int | Exception] = []
        with log_transaction() as log:
            limit_errors = count_calls(
                [event.counts if is_current(event.policy_version, log.start_position) else () for event in batch]
            )
            for event, limit_error in zip(batch, limit_errors, strict=True):
                if is_current(event.policy_version, log.start_position):
                    results.append(limit_error or log.append(event.entry))
                else:
                    results.append(StaleDecision())
        self._is_only_writer = log.start_position == self._last_head
        self._last_head = log.end_position or log.start_position
        return results
