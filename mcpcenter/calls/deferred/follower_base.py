"""Holds the loop that serves `center_continue` for tickets and skill runs: check access, then run, wait or collect."""

import time
from abc import ABC, abstractmethod
from typing import Generic

from django.db import Error

from mcpcenter.actions.calls import state_machine
from mcpcenter.actions.calls.stale_decisions import StaleDecision
from mcpcenter.actions.calls.state_machine import Deferred, State
from mcpcenter.calls.call import Call
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.pipeline import events, notices, respond
from mcpcenter.calls.pipeline.decide import Target
from mcpcenter.calls.pipeline.record_refusals import refuse
from mcpcenter.calls.pipeline.result_pages import PagePosition
from mcpcenter.calls.runtime.core import Runtime
from mcpcenter.policy.decision import Decision, ReasonCode, build_denial
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Json, Verdict
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot


class Follower(ABC, Generic[Deferred]):
    """Holds the loop that tickets and runs share. A step that returns None has the row read and decided again."""

    def __init__(self, runtime: Runtime, call: Call, position: PagePosition, channel: ClientChannel) -> None:
        self._runtime = runtime
        self._call = call
        self._position = position
        self._channel = channel

    async def follow(self) -> Json:
        """Return the caller's answer: a page of the result, or why there is none yet or none at all."""
        while True:
            try:
                snapshot, deferred = await self._load()
                answer = await self.advance(snapshot, deferred)
            except StaleDecision:
                continue
            except Error:
                answer = self._answer_without_database()
                if answer is None:
                    raise
            if answer is not None:
                return answer

    async def advance(self, snapshot: CenterSnapshot, deferred: Deferred | None) -> Json | None:
        """Check that the caller still has access, and take the one step that the state calls for."""
        if deferred is None or self._call.server not in (None, deferred.call.server):
            return await refuse(self._runtime, snapshot, self._call, None, build_denial(ReasonCode.NO_SUCH_TICKET))
        self._note_loaded(deferred)
        tool, decision = self._decide(snapshot, deferred)
        if tool is None or decision.verdict is Verdict.DENY:
            return await self._deny(snapshot, deferred, tool, decision)
        if await self._end_if_outdated(snapshot, deferred, tool, decision):
            return None
        match deferred.current_state:
            case State.READY:
                return await self._claim_and_run(snapshot, deferred, tool, decision)
            case State.HELD:
                return await self._wait(deferred, self._channel.approval_deadline)
            case State.RUNNING:
                return await self._wait(deferred, self._channel.deadline)
        return await self._collect(snapshot, deferred, tool)

    async def _wait(self, deferred: Deferred, deadline: float) -> Json | None:
        seconds_left = deadline - time.monotonic()
        if seconds_left <= 0 or self._channel.disconnected.done():
            return notices.add(self._get_notes(deferred), self._explain_wait(deferred))
        return await self._wait_for_change(deferred, seconds_left)

    async def _record_collection(self, snapshot: CenterSnapshot, deferred: Deferred, **fields: bool) -> None:
        """Record that the caller gets this page, if it is still there. Raises `StaleDecision` under a newer policy."""
        if self._channel.is_listening:
            event = events.describe_follow_up(snapshot, self._call, deferred.call.names)
            event |= {deferred.event_field: deferred.pk, "page": self._position.page, **fields}
            await self._runtime.database(state_machine.collect, deferred, event, snapshot.version)

    def _explain_wait(self, deferred: Deferred) -> Json:
        """Return the answer for a caller whose wait is over before the call is."""
        return respond.still_running(self._call, deferred)

    async def _end_if_outdated(
        self, snapshot: CenterSnapshot, deferred: Deferred, tool: Tool, decision: Decision
    ) -> bool:
        """End a waiting call that may no longer run as it was asked, and return whether it was one."""
        return False

    @abstractmethod
    async def _load(self) -> tuple[CenterSnapshot, Deferred | None]:
        """Return the policy, and the caller's ticket or run if there is one with this id."""

    @abstractmethod
    def _note_loaded(self, deferred: Deferred) -> None:
        """Remember what `_answer_without_database` needs to know."""

    @abstractmethod
    def _decide(self, snapshot: CenterSnapshot, deferred: Deferred) -> Target:
        """Ask the policy about the original call, for this caller."""

    @abstractmethod
    async def _deny(self, snapshot: CenterSnapshot, deferred: Deferred, tool: Tool | None, decision: Decision) -> Json:
        """Answer a caller who has lost access: with a refusal if nothing has run, and otherwise with what has."""

    @abstractmethod
    async def _claim_and_run(
        self, snapshot: CenterSnapshot, deferred: Deferred, tool: Tool, decision: Decision
    ) -> Json | None:
        """Run a call that is ready, unless another request claims it first."""

    @abstractmethod
    async def _wait_for_change(self, deferred: Deferred, timeout: float) -> Json | None:
        """Wait until the state may have changed, or the caller must be answered."""

    @abstractmethod
    async def _collect(self, snapshot: CenterSnapshot, deferred: Deferred, tool: Tool) -> Json:
        """Return the requested page of a call that has ended, or say why there is none."""

    @abstractmethod
    def _get_notes(self, deferred: Deferred) -> Json:
        """Return the notes to add to the answer, such as that it is a replay."""

    @abstractmethod
    def _answer_without_database(self) -> Json | None:
        """Say what is known to have run when the database fails. Return None if nothing is, and the call is refused."""
