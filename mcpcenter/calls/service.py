"""Builds, starts and stops everything that one process needs to serve calls."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, ClassVar, TypeVar

from django.db import connection

from mcpcenter.calls.auth.host_tokens import HostAuthenticator
from mcpcenter.calls.auth.upstream_credentials import UpstreamCredentials
from mcpcenter.calls.call import Call
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.deferred.run_when_approved import UnattendedRunner
from mcpcenter.calls.deferred.tickets import Tickets
from mcpcenter.calls.discovery.rediscovery import RediscoveryQueue
from mcpcenter.calls.pipeline.decide import decide_call
from mcpcenter.calls.pipeline.dispatch import Dispatcher
from mcpcenter.calls.relay.subscribers import IdleRelay, Subscribers
from mcpcenter.calls.router import CallRouter
from mcpcenter.calls.runtime.connection_pools import ServerPools
from mcpcenter.calls.runtime.core import POLL_SECONDS, Runtime
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.policy.types import Json, Outcome
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot
from mcpcenter.upstream.connection_owner import ConnectionOwner

T = TypeVar("T")


class CallService:
    """Serves calls for the interfaces. `serve` keeps one open, and a job or command opens its own."""

    serving: ClassVar["CallService | None"] = None  # The one that `serve` has opened in this process.

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._runtime = runtime = Runtime()
        self._rediscovery = RediscoveryQueue()
        self.authenticator = HostAuthenticator(runtime)
        self.subscribers = Subscribers(runtime.policy, decide_call, self._rediscovery.request)
        credentials = UpstreamCredentials(runtime.policy, runtime.database, self._rediscovery.request)
        self._pools = ServerPools(
            partial(IdleRelay, self.subscribers, runtime.policy, credentials), credentials.build_endpoint
        )
        self._dispatcher = Dispatcher(runtime, self._pools, credentials)
        self._tickets = Tickets(runtime, self._dispatcher)
        self._router = CallRouter(runtime, self.authenticator, self._dispatcher, self._tickets)
        self._stop_deadline: float | None = None

    @classmethod
    @asynccontextmanager
    async def open(cls) -> AsyncIterator["CallService"]:
        """Start a service, and on leaving let its running calls end and write their events."""
        service = cls()
        await service._start()
        try:
            yield service
        finally:
            await service._stop()

    @classmethod
    @asynccontextmanager
    async def serve(cls) -> AsyncIterator["CallService"]:
        """Open the service that this process's threads share. It also runs approved calls that have no caller."""
        async with cls.open() as service:
            runner = UnattendedRunner(service._runtime, service._tickets, service._router.skill_runs.follow)
            polling = service._runtime.tasks.repeat(POLL_SECONDS, runner.start_approved_calls)
            cls.serving = service
            try:
                yield service
            finally:
                polling.cancel()
                cls.serving = None

    @property
    def snapshot(self) -> CenterSnapshot:
        """The policy as this process last read it."""
        return self._runtime.policy.snapshot

    @property
    def database(self) -> DatabaseThreads:
        """The threads on which async code does its database work."""
        return self._runtime.database

    @property
    def outcome_counts(self) -> Mapping[tuple[str, Outcome], int]:
        """The number of calls since this process started, by server and outcome."""
        return dict(self._runtime.outcome_counts)

    async def call(self, call: Call, channel: ClientChannel) -> Json:
        """Return the call's answer. Raises `CallerRejected` if the caller's token is no longer valid."""
        return await self._router.handle(call, channel)

    def notify_servers(self, owner: ConnectionOwner, method: str) -> None:
        """Send a host's notification to every server to which its token has a connection."""
        self._runtime.tasks.start(self._pools.notify_all(owner, method))

    def stop_by(self, deadline: float) -> None:
        """Set the time, on the monotonic clock, at which closing this service cancels the calls that still run."""
        self._stop_deadline = deadline

    async def _start(self) -> None:
        runtime = self._runtime
        await runtime.start()
        runtime.tasks.repeat(POLL_SECONDS, self.subscribers.announce_changes)
        runtime.tasks.repeat(1, lambda: self._pools.maintain(self.snapshot, self.subscribers.list_subscriptions()))
        runtime.tasks.repeat(2, lambda: self._pools.report_activity(self.snapshot, runtime.database))
        runtime.tasks.repeat(2, self.authenticator.save_token_use)

    async def _stop(self) -> None:
        self._dispatcher.cancel_calls_with_questions()
        await self._runtime.tasks.stop(self._stop_deadline)
        await asyncio.gather(self._pools.close(), self._rediscovery.close())
        await self._runtime.close(save_more=self.authenticator.save_token_use)


def run_sync(work: Callable[[CallService], Coroutine[Any, Any, T]]) -> T:
    """Run async work from a thread: on the service of `serve` in its process, and elsewhere on one opened for it."""

    async def run_on_own_service() -> T:
        async with CallService.open() as service:
            return await work(service)

    connection.close()  # No connection is held while a server works.
    if serving := CallService.serving:
        return asyncio.run_coroutine_threadsafe(work(serving), serving._loop).result()
    return asyncio.run(run_on_own_service())
