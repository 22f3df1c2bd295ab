"""Hosts' sessions. The id carries the session, signed for its token, so any process can take it up."""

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

LONGEST_LABEL = 60
MOST_PER_TOKEN = 256


def host_fields(info: Any) -> Json:
    """What a host says of itself, as fields of its events."""
    if not isinstance(info, dict):
        return {}
    return {"host": str(info.get("name"))[:LONGEST_LABEL], "host_version": str(info.get("version"))[:LONGEST_LABEL]}


def too_many() -> HttpError:
    return HttpError(429, f"This token has reached the limit of {MOST_PER_TOKEN} sessions at once. Close some first.")


@dataclass(slots=True)
class Session:
    version: str
    origin: Json
    capabilities: Json
    log_level: str = LOWEST_LOG_LEVEL
    uris: set[str] | None = None  # Its subscriptions, once they are known here.
    lists: dict[ToolKind, int] = field(default_factory=dict)
    requests: dict[int | str, ClientChannel] = field(default_factory=dict)
    questions: dict[int | str, asyncio.Future[Json]] = field(default_factory=dict)
    stream: ClientChannel | None = None
    ended: bool = False

    @property
    def id(self) -> str:
        return str(self.origin["session"])


class SessionStore:
    def __init__(self) -> None:
        self._by_token: dict[int, dict[str, Session]] = {}

    def open(self, token_id: int, version: str, params: Json) -> tuple[str, Session]:
        origin = host_fields(params["clientInfo"]) | {"session": secrets.token_hex(8)}
        session = Session(version, origin, filter_capabilities(params["capabilities"]), uris=set())
        session_id = _signer(token_id).sign_object([version, origin, session.capabilities])
        return session_id, self._keep(token_id, session_id, session)

    def find(self, token_id: int, session_id: str | None) -> Session:
        if not session_id:
            raise HttpError(400, "The Mcp-Session-Id header is missing. Send initialize first.")
        session = self._by_token.get(token_id, {}).get(session_id)
        if session is None:
            with suppress(signing.BadSignature):
                session = self._keep(token_id, session_id, Session(*_signer(token_id).unsign_object(session_id)))
        if session is None or session.ended:
            raise HttpError(404, "Session not found")
        return session

    def _keep(self, token_id: int, session_id: str, session: Session) -> Session:
        own = self._by_token.setdefault(token_id, {})
        if len(own) >= MOST_PER_TOKEN:  # Hosts seldom end their sessions. One that is forgotten can still return.
            oldest = next((key for key, kept in own.items() if not kept.requests and not kept.stream), None)
            if oldest is None:
                raise too_many()
            del own[oldest]
        own[session_id] = session
        return session


def _signer(token_id: int) -> signing.Signer:
    return signing.Signer(salt=f"session of {token_id}")
