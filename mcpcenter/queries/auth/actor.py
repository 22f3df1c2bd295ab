"""This module defines the actor, whom every change and every permission check takes as an argument."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from django.http import HttpRequest

from mcpcenter.models import Token, User


class Interface(StrEnum):
    """An interface is the way by which an actor reached the center. CENTER means that the center acts by itself."""

    GATEWAY = auto()
    CONSOLE = auto()
    API = auto()
    SIGNIN = auto()
    COMMAND = auto()
    CENTER = auto()


@dataclass(frozen=True, slots=True)
class Actor:
    """An actor is whoever makes a request or a change: a user, perhaps with a token, a command, or the center."""

    interface: Interface
    user: User | None = None
    token: Token | None = None
    source: str | None = None  # The IP address that the request came from.
    via: str = ""  # The service account that relays this user's verdict.

    @classmethod
    def from_request(cls, request: HttpRequest, interface: Interface, token: Token | None = None) -> "Actor":
        user = request.user if isinstance(request.user, User) else None
        return cls(interface, user, token, request.META.get("REMOTE_ADDR"))

    @property
    def member(self) -> User | None:
        """Return the user whose console powers this actor has, or None.

        An inactive or stopped user has no powers, and neither has a token other than an API token.
        """
        if self.user is None or not self.user.is_active or self.user.stopped:
            return None
        return self.user if self.token is None or self.token.kind == Token.Kind.API else None

    @property
    def is_admin(self) -> bool:
        # Whoever runs a command holds the database and its key already.
        return self.interface in (Interface.COMMAND, Interface.CENTER) or bool(self.member and self.member.is_admin)

    @property
    def sees_all(self) -> bool:
        """Return whether the actor is an administrator or an auditor."""
        return self.is_admin or bool(self.member and self.member.is_auditor)

    def build_event_fields(self) -> dict[str, Any]:
        """Return the fields by which an audit event names this actor."""
        fields: dict[str, Any] = {"door": self.interface, "source": self.source}
        if self.user:
            fields |= {"actor": self.user.username, "actor_id": self.user.pk}
        if self.token:
            fields |= {"token": str(self.token), "token_id": self.token.pk}
        if self.via:
            fields["via"] = self.via
        return fields


COMMAND_ACTOR = Actor(Interface.COMMAND)
CENTER_ACTOR = Actor(Interface.CENTER)
