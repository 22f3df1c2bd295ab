"""Who is acting."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from django.http import HttpRequest

from mcpcenter.models import Token, User


class Interface(StrEnum):
    GATEWAY = auto()
    CONSOLE = auto()
    API = auto()
    SIGNIN = auto()
    COMMAND = auto()
    CENTER = auto()


@dataclass(frozen=True, slots=True)
class Actor:
    interface: Interface
    user: User | None = None
    token: Token | None = None
    source: str | None = None
    via: str = ""  # The service account that relays this user's verdict.

    @classmethod
    def from_request(cls, request: HttpRequest, door: Interface, token: Token | None = None) -> "Actor":
        user = request.user if isinstance(request.user, User) else None
        return cls(door, user, token, request.META.get("REMOTE_ADDR"))

    @property
    def member(self) -> User | None:
        """The user whose console powers this actor has. Of tokens, only an API token has them. A stop ends them."""
        has_powers = self.token is None or self.token.kind == Token.Kind.API
        return self.user if self.user and self.user.is_active and not self.user.stopped and has_powers else None

    @property
    def is_admin(self) -> bool:
        # Whoever runs a command holds the database and its key already.
        return self.interface in (Interface.COMMAND, Interface.CENTER) or bool(self.member and self.member.is_admin)

    @property
    def sees_all(self) -> bool:
        return self.is_admin or bool(self.member and self.member.is_auditor)

    def build_event_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"door": self.interface, "source": self.source}
        if self.user:
            fields |= {"actor": self.user.username, "actor_id": self.user.pk}
        if self.token:
            fields |= {"token": str(self.token), "token_id": self.token.pk}
        return fields | {"via": self.via} if self.via else fields


COMMAND_ACTOR = Actor(Interface.COMMAND)
CENTER_ACTOR = Actor(Interface.CENTER)
