"""The hosts that listen for changes, and for what servers say outside any call."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_REQUEST

from mcpcenter.calls.auth.upstream_credentials import Logins
from mcpcenter.calls.call import Call, ClientChannel, owner_of
from mcpcenter.calls.pipeline.decide import target_of
from mcpcenter.calls.relay import host_capabilities
from mcpcenter.calls.runtime.policy_watcher import PolicyWatcher
from mcpcenter.calls.tool_listing import build_listings
from mcpcenter.policy.decide import caller_fault
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.words import SECTION, Json, Kind, Verdict
from mcpcenter.queries.snapshot import Snapshot, facts
from mcpcenter.upstream.errand import Owner, Relay

RECHECK_SECONDS = 10


@dataclass(eq=False, slots=True)
class Listener:
    caller: Caller
    server: str | None
    line: ClientChannel
    sections: frozenset[str]  # The lists whose changes it wants to hear of.
    uris: set[str]
    lists: Mapping[Kind, int] = field(default_factory=dict)  # Hashes of what it has seen.

    def watched(self, snapshot: Snapshot) -> dict[str, str]:
        """The server behind each of its resources that it may still read."""
        calls = (Call(self.caller, Kind.RESOURCE, uri, {"uri": uri}, {}, self.server) for uri in self.uris)
        targets = {call.name: target_of(snapshot, call, facts()) for call in calls}
        return {
            uri: tool.server.slug
            for uri, (tool, decision) in targets.items()
            if tool and decision.verdict is Verdict.ALLOW
        }


class Audience:
    def __init__(self, watcher: PolicyWatcher, on_server_change: Callable[[str], None]) -> None:
        self.watcher = watcher
        self.on_server_change = on_server_change
        self._by_owner: dict[int, set[Listener]] = defaultdict(set)
        self._newcomers: list[Listener] = []
        self._announced = 0, 0

    def listeners(self, owner: Owner = None) -> list[Listener]:
        groups = self._by_owner.values() if owner is None else [self._by_owner.get(owner, set())]
        return [listener for group in groups for listener in group]

    async def listen(self, listener: Listener) -> None:
        """Until the host leaves, or loses its token."""
        owner = owner_of(listener.caller)
        self._by_owner[owner].add(listener)
        self._newcomers.append(listener)
        try:
            await asyncio.shield(listener.line.gone)
        finally:
            self._by_owner[owner].discard(listener)
            if not self._by_owner[owner]:
                del self._by_owner[owner]

    def lists_for(self, caller: Caller, server: str | None) -> dict[Kind, int]:
        return {kind: hash(items) for kind, items in build_listings(self.watcher.snapshot, caller, server).items()}

    async def announce_changes(self) -> None:
        # Grants and tokens also end by the clock, with no change to the policy.
        moment = self.watcher.snapshot.version, int(time.monotonic() / RECHECK_SECONDS)
        listeners = self._newcomers if moment == self._announced else self.listeners()
        self._announced, self._newcomers = moment, []
        for number, listener in enumerate(listeners):
            if caller_fault(self.watcher.snapshot, listener.caller, facts()):
                listener.line.leave(cancelled=False)
                continue
            before, listener.lists = listener.lists, self.lists_for(listener.caller, listener.server)
            changed = {SECTION[kind] for kind, now in listener.lists.items() if before.get(kind) != now}
            for section in sorted(changed & listener.sections):
                listener.line.notify(f"notifications/{section}/list_changed", {})
            if number % 20 == 0:
                await asyncio.sleep(0)

    def watched(self) -> dict[str, dict[Owner, set[str]]]:
        """By server and owner."""
        wanted: dict[str, dict[Owner, set[str]]] = defaultdict(lambda: defaultdict(set))
        for listener in self.listeners():
            for uri, server in listener.watched(self.watcher.snapshot).items() if listener.uris else ():
                wanted[server][owner_of(listener.caller)].add(uri)
        return wanted

    def dismiss(self) -> None:
        for listener in self.listeners():
            listener.line.leave(cancelled=False)


class BetweenCalls(Relay):
    """Takes what one owner's connection says outside any call to that owner's listeners."""

    def __init__(self, audience: Audience, logins: Logins, server: str, owner: Owner) -> None:
        self._audience, self._server, self._owner = audience, server, owner
        snapshot = audience.watcher.snapshot
        self._endpoint, self._masker = (
            snapshot.endpoints[server],
            logins.masker(snapshot, server, snapshot.member_behind(owner)),
        )
        self.capabilities = next((host_capabilities.offered(line, self._endpoint) for line in self._sessions()), {})

    def _sessions(self) -> list[ClientChannel]:
        own = [] if self._owner is None else self._audience.listeners(self._owner)
        return [each.line for each in own if each.server in (None, self._server) and not each.line.stateless]

    def notify(self, method: str, params: Json) -> None:
        params = self._masker.message(params)
        if method.endswith("/list_changed"):
            self._audience.on_server_change(self._server)  # Hosts hear of it once discovery has taken it in.
        elif method == "notifications/resources/updated":
            uri, snapshot = str(params.get("uri")), self._audience.watcher.snapshot
            for listener in self._audience.listeners(self._owner):
                if uri in listener.uris and listener.watched(snapshot).get(uri) == self._server:
                    listener.line.notify(method, params)
        else:
            for line in self._sessions():
                if method != "notifications/message" or host_capabilities.wants_log(line, params):
                    line.notify(method, params)

    async def ask(self, requests: Mapping[str, Json]) -> Json:
        # Outside a call there is no record, so a server may only ask for roots.
        for line in self._sessions():
            host_capabilities.check_askable(requests, {name: {} for name in line.capabilities if name == "roots"})
            answers: Json = host_capabilities.screened(
                await host_capabilities.ask_each(line, host_capabilities.masked(requests, self._masker)), self._endpoint
            )
            return answers
        raise MCPError(INVALID_REQUEST, "No host is listening.")
