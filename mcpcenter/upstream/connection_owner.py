"""Defines whom a connection to a server belongs to."""

from enum import StrEnum, auto
from typing import NamedTuple


class OwnerKind(StrEnum):
    """Names the kinds of party that can own a connection."""

    TOKEN = auto()  # A host that calls with a token.
    CONSOLE = auto()  # A member who calls without a token, as in the console.
    DISCOVERY = auto()  # The center itself, when it lists what a server offers.
    SHARED = auto()  # All callers together.


class ConnectionOwner(NamedTuple):
    """Identifies who has a session or process of their own on a server, so that nobody else sees its state.

    It is a tuple, because every call hashes it several times.
    """

    kind: OwnerKind
    id: int = 0  # The token's id for TOKEN, and the member's id for CONSOLE.


DISCOVERY_OWNER = ConnectionOwner(OwnerKind.DISCOVERY)
SHARED_OWNER = ConnectionOwner(OwnerKind.SHARED)
