"""This module keeps hosts' sessions. An id holds its session, signed for its token, so any process can resume it."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from django.core import signing

from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.relay.host_capabilities import filter_capabilities
from mcpcenter.gateway.request import HttpError
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.upstream.request import LOWEST_LOG_LEVEL

MAX_HOST_FIELD_LENGTH = 60
MAX_SESSIONS_PER_TOKEN = 256


def extract_host_fields(info: Any) -> Json:
    """Return the name and version in a host's `clientInfo`, as fields of its events."""
    if not isinstance(info, dict):
        return {}
    return {
        "host": str(info.get("name"))[:MAX_HOST_FIELD_LENGTH],
        "host_version": str(info.get("version"))[:MAX_HOST_FIELD_LENGTH],
    }


def make_session_limit_error() -> HttpError:
    return HttpError(
        429, f"This token has reached the limit of {MAX_SESSIONS_PER_TOKEN} sessions at once. Close some first."
    )


@dataclass(slots=True)
class Session:
    """A session is a host's connection in a protocol version that begins with `initialize`."""

    version: str
    origin: Json
    capabilities: Json
    log_level: str = LOWEST_LOG_LEVEL
    uris: set[str] | None = None  # These are its subscriptions, or None until this process has loaded them.
    list_hashes: dict[ToolKind, int] = field(default_factory=dict)  # These hash the lists that its host knows.
    requests: dict[int | str, ClientChannel] = field(default_factory=dict)
    pending_questions: dict[int | str, asyncio.Future[Json]] = field(default_factory=dict)
    stream: ClientChannel | None = None  # This is its open GET request, which carries its notifications.
    ended: bool = False

    @property
    def id(self) -> str:
        return str(self.origin["session"])


class SessionStore:
    """This holds the sessions that this process has seen, by their token."""

    def __init__(self) -> None:
        self._by_token: dict[int, dict[str, Session]] = {}

    def open(self, token_id: int, version: str, params: Json) -> tuple[str, Session]:
        """Make a session from the parameters of `initialize`, and return its signed id with it."""
        origin = extract_host_fields(params["clientInfo"]) | {"session": secrets.token_hex(8)}
        session = Session(version, origin, filter_capabilities(params["capabilities"]), uris=set())
        session_id = _make_signer(token_id).sign_object([version, origin, session.capabilities])
        return session_id, self._store(token_id, session_id, session)

    def find(self, token_id: int, session_id: str | None) -> Session:
        """Return the session with this id, rebuilding it from the id if this process does not have it."""
        if not session_id:
            raise HttpError(400, "The Mcp-Session-Id header is missing. Send initialize first.")
        session = self._by_token.get(token_id, {}).get(session_id)
        if session is None:
            with suppress(signing.BadSignature):
                version, origin, capabilities = _make_signer(token_id).unsign_object(session_id)
                session = self._store(token_id, session_id, Session(version, origin, capabilities))
        if session is None or session.ended:
            raise HttpError(404, "Session not found")
        return session

    def _store(self, token_id: int, session_id: str, session: Session) -> Session:
        """Remember a session. At the limit, forget the token's oldest idle one, or refuse if none is idle."""
        sessions = self._by_token.setdefault(token_id, {})
        # Hosts seldom end their sessions. One that is forgotten can still return.
        if len(sessions) >= MAX_SESSIONS_PER_TOKEN:
            oldest_idle = next((key for key, kept in sessions.items() if not kept.requests and not kept.stream), None)
            if oldest_idle is None:
                raise make_session_limit_error()
            del sessions[oldest_idle]
        sessions[session_id] = session
        return session


def _make_signer(token_id: int) -> signing.Signer:
    return signing.Signer(salt=f"session of {token_id}")
