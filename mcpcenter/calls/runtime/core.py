"""Ties together a process's links to the database: its audit writer, policy watcher, lease and usage counts."""

from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

from django.conf import settings
from django.db import Error

from audit import checkpoints
from mcpcenter.calls.runtime.audit_writer import AuditWriter
from mcpcenter.calls.runtime.background_tasks import DRAIN_SECONDS, BackgroundTasks
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.calls.runtime.lease_keeper import LeaseKeeper
from mcpcenter.calls.runtime.policy_watcher import PolicyWatcher
from mcpcenter.calls.runtime.refusal_throttle import RefusalThrottle
from mcpcenter.calls.runtime.usage_meter import UsageMeter
from mcpcenter.policy.types import Outcome

POLL_SECONDS = 0.1


class Runtime:
    """Holds the services that every step of a call may use. It knows nothing of the steps themselves."""

    def __init__(self) -> None:
        self.tasks = BackgroundTasks()
        self.database = DatabaseThreads(threads=3, on_error=self._mark_lease_suspect)
        self.leases = LeaseKeeper(self.database, self._finish_started_work)
        self.audit = AuditWriter(on_error=self._mark_lease_suspect)
        self.refusals = RefusalThrottle(self.audit)
        self.policy = PolicyWatcher()
        self.usage = UsageMeter()
        self.outcome_counts: Counter[tuple[str, Outcome]] = Counter()  # By server.
        self._last_checkpoint = 0

    async def start(self) -> None:
        """Read what the first call needs, and schedule the periodic work."""
        await self.policy.refresh()
        await self.leases.renew()
        await self._sync_usage()
        await self.audit.measure_disk_space()
        self.tasks.repeat(POLL_SECONDS, self.policy.refresh)
        self.tasks.repeat(2, self.policy.reread_secret_files)
        self.tasks.repeat(settings.LEASE_SECONDS / 5, self.leases.renew_and_release_expired)
        self.tasks.repeat(1, self.leases.replace_if_suspect)
        self.tasks.repeat(1, self._sync_usage)
        self.tasks.repeat(0.5, self.audit.measure_disk_space)
        self.tasks.repeat(10, self._write_checkpoint)
        self.tasks.repeat(60, self.refusals.flush)

    async def close(self, save_more: Callable[[], Awaitable[None]]) -> None:
        """Write what is left, give up the lease and close the connections. The tasks must have been stopped.

        `save_more` stores what matters less than the log, and is skipped if the database is away.
        """
        await self.refusals.flush()
        await self.audit.close()
        with suppress(Error, OSError):  # Another process closes what is left, once the lease expires.
            await self.leases.release()
            await self._sync_usage()
            await save_more()
            await self._write_checkpoint()
        await self.policy.close()
        await self.database.close()

    def _mark_lease_suspect(self) -> None:
        self.leases.mark_suspect()

    async def _finish_started_work(self) -> None:
        await self.tasks.wait()
        await self.audit.flush(timeout=DRAIN_SECONDS)

    async def _sync_usage(self) -> None:
        await self.usage.sync(self.database)

    async def _write_checkpoint(self) -> None:
        self._last_checkpoint = await self.database(checkpoints.write, self._last_checkpoint)
