"""Tells listening hosts when their lists or subscribed resources change, and what servers say outside any call."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_REQUEST

from mcpcenter.calls.auth.upstream_credentials import UpstreamCredentials
from mcpcenter.calls.call import Call, Origin, get_connection_owner
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.relay.host_capabilities import get_offered_capabilities, require_capabilities, wants_notification
from mcpcenter.calls.relay.progress_and_questions import ask_host, mask_requests
from mcpcenter.calls.relay.roots import remove_local_roots
from mcpcenter.calls.runtime.policy_watcher import PolicyWatcher
from mcpcenter.calls.tool_listing import build_listings
from mcpcenter.policy.decide import find_caller_error
from mcpcenter.policy.decision import Caller, Decision, Facts
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import SECTION_BY_KIND, Json, ToolKind, Verdict
from mcpcenter.queries.auth.actor import Interface
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts
from mcpcenter.upstream.connection_owner import SHARED_OWNER, ConnectionOwner
from mcpcenter.upstream.request import Relay

RECHECK_SECONDS = 10
LISTENERS_PER_SLICE = 20  # Calls get their turn on the event loop after each slice.
DecideCall = Callable[[CenterSnapshot, Call, Facts], tuple[Tool | None, Decision]]


@dataclass(eq=False, slots=True)
class Listener:
    """Describes one open stream on which a host waits for notifications."""

    caller: Caller
    server: str | None
    channel: ClientChannel
    sections: frozenset[str]  # The lists whose changes it wants to hear of.
    uris: set[str]  # The resources to which it has subscribed.
    list_hashes: Mapping[ToolKind, int] = field(default_factory=dict)  # Of the lists as it last knew them.


class Subscribers:
    """Keeps the listeners of this process, by the owner of their connections."""

    def __init__(self, policy: PolicyWatcher, decide: DecideCall, request_discovery: Callable[[str], None]) -> None:
        self._policy = policy
        self._decide = decide
        self._request_discovery = request_discovery
        self._by_owner: dict[ConnectionOwner, set[Listener]] = defaultdict(set)
        self._new_listeners: list[Listener] = []
        self._last_check = 0, 0

    def list_listeners(self, owner: ConnectionOwner = SHARED_OWNER) -> list[Listener]:
        """Return an owner's listeners, or everyone's for the connection that all share."""
        groups = self._by_owner.values() if owner == SHARED_OWNER else [self._by_owner.get(owner, set())]
        return [listener for group in groups for listener in group]

    async def listen(self, listener: Listener) -> None:
        """Notify a listener until its host leaves or loses its token."""
        owner = get_connection_owner(listener.caller)
        self._by_owner[owner].add(listener)
        self._new_listeners.append(listener)
        try:
            await asyncio.shield(listener.channel.disconnected)
        finally:
            self._by_owner[owner].discard(listener)
            if not self._by_owner[owner]:
                del self._by_owner[owner]

    def disconnect_all(self) -> None:
        """End every listener's stream."""
        for listener in self.list_listeners():
            listener.channel.disconnect(cancelled=False)

    def hash_lists(self, caller: Caller, server: str | None) -> dict[ToolKind, int]:
        """Return a hash of each list that the caller sees now."""
        return {kind: hash(items) for kind, items in build_listings(self._policy.snapshot, caller, server).items()}

    async def announce_changes(self) -> None:
        """Send `list_changed` to the listeners whose lists have changed, and disconnect those without a valid token."""
        # Grants and tokens also end by the clock, with no change to the policy.
        this_check = self._policy.snapshot.version, int(time.monotonic() / RECHECK_SECONDS)
        listeners = self._new_listeners if this_check == self._last_check else self.list_listeners()
        self._last_check = this_check
        self._new_listeners = []
        for number, listener in enumerate(listeners):
            self._announce_to(listener)
            if number % LISTENERS_PER_SLICE == 0:
                await asyncio.sleep(0)

    def _announce_to(self, listener: Listener) -> None:
        if find_caller_error(self._policy.snapshot, listener.caller, build_facts()):
            listener.channel.disconnect(cancelled=False)
            return
        before = listener.list_hashes
        listener.list_hashes = self.hash_lists(listener.caller, listener.server)
        changed = {SECTION_BY_KIND[kind] for kind, now in listener.list_hashes.items() if before.get(kind) != now}
        for section in sorted(changed & listener.sections):
            listener.channel.notify(f"notifications/{section}/list_changed", {})

    def list_subscriptions(self) -> dict[str, dict[ConnectionOwner, set[str]]]:
        """Return the subscribed resources that their listeners may still read, by server and owner."""
        subscriptions: dict[str, dict[ConnectionOwner, set[str]]] = defaultdict(lambda: defaultdict(set))
        for listener in self.list_listeners():
            for uri in listener.uris:
                if server := self._find_server(listener, uri):
                    subscriptions[server][get_connection_owner(listener.caller)].add(uri)
        return subscriptions

    def list_sessions(self, server: str, owner: ConnectionOwner) -> list[ClientChannel]:
        """Return the streams of an owner's sessions that reach this server. The shared connection has none."""
        listeners = [] if owner == SHARED_OWNER else self.list_listeners(owner)
        channels = [listener.channel for listener in listeners if listener.server in (None, server)]
        return [channel for channel in channels if not channel.stateless]

    def notify(self, server: str, owner: ConnectionOwner, method: str, params: Json) -> None:
        """Pass on a notification that a server has sent on an owner's connection, outside any call."""
        if method.endswith("/list_changed"):
            self._request_discovery(server)  # Hosts hear of it once discovery has taken it in.
        elif method == "notifications/resources/updated":
            uri = str(params.get("uri"))
            for listener in self.list_listeners(owner):
                if uri in listener.uris and self._find_server(listener, uri) == server:
                    listener.channel.notify(method, params)
        else:
            for channel in self.list_sessions(server, owner):
                if wants_notification(channel, method, params):
                    channel.notify(method, params)

    def _find_server(self, listener: Listener, uri: str) -> str | None:
        """Return the server of a resource, if the listener may read that resource without approval."""
        read = Call(listener.caller, ToolKind.RESOURCE, uri, {"uri": uri}, Origin(Interface.GATEWAY), listener.server)
        tool, decision = self._decide(self._policy.snapshot, read, build_facts())
        return tool.server.slug if tool and decision.verdict is Verdict.ALLOW else None


class IdleRelay(Relay):
    """Relays what a server says on one owner's connection outside any call to that owner's listeners."""

    def __init__(
        self,
        subscribers: Subscribers,
        policy: PolicyWatcher,
        credentials: UpstreamCredentials,
        server: str,
        owner: ConnectionOwner,
    ) -> None:
        snapshot = policy.snapshot
        self._subscribers = subscribers
        self._server = server
        self._owner = owner
        self._endpoint = snapshot.endpoints[server]
        self._masker = credentials.build_masker(snapshot, server, snapshot.get_owner_member_id(owner))
        sessions = subscribers.list_sessions(server, owner)
        self.capabilities = get_offered_capabilities(sessions[0], self._endpoint) if sessions else {}

    def notify(self, method: str, params: Json) -> None:
        """Pass a server's notification on, masked."""
        self._subscribers.notify(self._server, self._owner, method, self._masker.mask_message(params))

    async def ask(self, requests: Mapping[str, Json]) -> Json:
        """Ask one of the owner's hosts for its roots. Nothing else is allowed, since nothing is recorded here."""
        sessions = self._subscribers.list_sessions(self._server, self._owner)
        if not sessions:
            raise MCPError(INVALID_REQUEST, "No host is listening.")
        channel = sessions[0]
        require_capabilities(requests, {"roots": {}} if "roots" in channel.capabilities else {})
        answers = await ask_host(channel, mask_requests(requests, self._masker))
        filtered: Json = remove_local_roots(answers, self._endpoint)
        return filtered
