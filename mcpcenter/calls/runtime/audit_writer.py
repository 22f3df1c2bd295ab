"""Writes the events of a process's calls to the audit log, committing all that are waiting together."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from audit.log import Entry
from mcpcenter.calls.runtime.batch_commit import BatchCommitter, LogUnavailable, PendingEvent
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.calls.runtime.disk_reserve import has_space_for_calls
from mcpcenter.policy.limits import Quota

LINGER_SECONDS = 0.01  # How long an event that nobody waits for is kept back, so that it can share a commit.
RETRY_SECONDS = 0.5
FLUSH_TIMEOUT_SECONDS = 0.02  # Under load the writer never rests, and has long since written what was waiting.
logger = logging.getLogger(__name__)


class AuditWriter:
    """Queues events, and commits them in batches on a database thread of its own."""

    def __init__(self, on_error: Callable[[], None]) -> None:
        self._database = DatabaseThreads(threads=1, on_error=on_error)
        self._committer = BatchCommitter()
        self._queue: list[PendingEvent] = []
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._writing: asyncio.Task[None] | None = None
        self._has_disk_space = True

    def append(
        self, entry: Entry, policy_version: int | None = None, counts: Sequence[Quota] = ()
    ) -> asyncio.Future[int]:
        """Return a future for the event's number, which is done once the event is durable.

        It fails with `StaleDecision` if the policy is no longer at `policy_version`, with `OverLimitError` if one of
        the given rate limits is used up, and with `LogUnavailable` if the log cannot be written.
        """
        written: asyncio.Future[int] = self._loop.create_future()
        self._queue.append(PendingEvent(entry, policy_version, written, counts))
        self._start_writing()
        return written

    def append_soon(self, entry: Entry) -> None:
        """Queue an event that nobody waits for. It is tried until it is written, however long the database is away."""
        self._queue.append(PendingEvent(entry))
        self._start_writing_in(LINGER_SECONDS)

    def require_disk_space(self) -> None:
        """Raise `LogUnavailable` if the disk is down to the reserve that is kept for changes and closing events."""
        if not self._has_disk_space:
            raise LogUnavailable

    async def measure_disk_space(self) -> None:
        """Update the figure that `require_disk_space` goes by."""
        self._has_disk_space = await asyncio.to_thread(has_space_for_calls)

    async def flush(self, timeout: float | None = FLUSH_TIMEOUT_SECONDS) -> None:
        """Try to write all that is queued now: first the batch under way, and then the rest."""
        for _ in range(2):
            self._start_writing()
            if self._writing:
                await asyncio.wait([self._writing], timeout=timeout)

    async def close(self) -> None:
        """Write what is queued, and close the writer's connection."""
        await self.flush(timeout=None)
        if self._timer:
            self._timer.cancel()
        await self._database.close()

    def _start_writing_in(self, seconds: float) -> None:
        if self._timer is None:
            self._timer = self._loop.call_later(seconds, self._start_writing)

    def _start_writing(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._queue and self._writing is None:
            self._writing = self._loop.create_task(self._write_batches())

    async def _write_batches(self) -> None:
        try:
            pause = await self._write_batch()
            while any(event.written for event in self._queue):
                pause = await self._write_batch()
            if self._queue:
                self._start_writing_in(pause)
        finally:
            self._writing = None

    async def _write_batch(self) -> float:
        """Commit the queue, and return how long the events that nobody waits for should wait for the next batch."""
        batch = self._queue
        self._queue = []
        try:
            results = await self._database(self._committer.commit, batch)
        except Exception as error:
            logger.error("The audit log cannot be written, so calls are refused: %s", error)
            self._queue[:0] = [event for event in batch if event.written is None]
            for event in batch:
                _resolve(event, LogUnavailable())
            return RETRY_SECONDS
        for event, result in zip(batch, results, strict=True):
            _resolve(event, result)
        return LINGER_SECONDS


def _resolve(event: PendingEvent, result: int | Exception) -> None:
    if event.written and not event.written.done():
        if isinstance(result, int):
            event.written.set_result(result)
        else:
            event.written.set_exception(result)
