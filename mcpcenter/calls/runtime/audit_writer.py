"""The log's one writer in this process, which commits all waiting events together."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from audit.log import Entry
from mcpcenter.calls.runtime.batch_commit import BatchCommitter, LogUnavailable, PendingEvent
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.calls.runtime.disk_reserve import has_room
from mcpcenter.policy.limits import Count

LINGER_SECONDS = 0.01  # How long an event that nobody waits for may wait for company.
RETRY_SECONDS = 0.5
CATCH_UP_SECONDS = 0.02  # Under load the writer never rests, and has long since written what was waiting.
logger = logging.getLogger(__name__)


class Recorder:
    def __init__(self, on_error: Callable[[], None]) -> None:
        self._database = DatabaseThreads(threads=1, on_error=on_error)
        self._committer = BatchCommitter()
        self._waiting: list[PendingEvent] = []
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._writing: asyncio.Task[None] | None = None
        self._has_space = True

    def append(
        self, entry: Entry, policy_version: int | None = None, counts: Sequence[Count] = ()
    ) -> asyncio.Future[int]:
        """The event's number, once it is durable. Given a version, it is written only under that policy."""
        written: asyncio.Future[int] = self._loop.create_future()
        self._waiting.append(PendingEvent(entry, policy_version, written, counts))
        self._flush()
        return written

    def append_soon(self, entry: Entry) -> None:
        """For an event that must be written in the end, however long the database is away."""
        self._waiting.append(PendingEvent(entry))
        self._flush_in(LINGER_SECONDS)

    def check_space(self) -> None:
        """Calls stop while there is still room for changes and closing events."""
        if not self._has_space:
            raise LogUnavailable

    async def measure_space(self) -> None:
        self._has_space = await asyncio.to_thread(has_room)

    async def catch_up(self, patience: float | None = CATCH_UP_SECONDS) -> None:
        """Try to write all that waits now: the batch under way, and then the rest."""
        for _ in range(2):
            self._flush()
            if self._writing:
                await asyncio.wait([self._writing], timeout=patience)

    async def close(self) -> None:
        await self.catch_up(patience=None)
        if self._timer:
            self._timer.cancel()
        await self._database.close()

    def _flush_in(self, seconds: float) -> None:
        if self._timer is None:
            self._timer = self._loop.call_later(seconds, self._flush)

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._waiting and self._writing is None:
            self._writing = self._loop.create_task(self._write_batches())

    async def _write_batches(self) -> None:
        try:
            pause = await self._write_batch()
            while any(item.written for item in self._waiting):
                pause = await self._write_batch()
            if self._waiting:
                self._flush_in(pause)
        finally:
            self._writing = None

    async def _write_batch(self) -> float:
        batch, self._waiting = self._waiting, []
        try:
            results = await self._database(self._committer.commit, batch)
        except Exception as error:
            logger.error("The audit log cannot be written, so calls are refused: %s", error)
            self._waiting[:0] = [item for item in batch if item.written is None]
            for item in batch:
                _settle(item, LogUnavailable())
            return RETRY_SECONDS
        for item, result in zip(batch, results, strict=True):
            _settle(item, result)
        return LINGER_SECONDS


def _settle(item: PendingEvent, result: int | Exception) -> None:
    if item.written and not item.written.done():
        if isinstance(result, int):
            item.written.set_result(result)
        else:
            item.written.set_exception(result)
