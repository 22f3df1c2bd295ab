"""This module defines what describes a kind of channel, and what its `send` function is given."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from django_stubs_ext import StrOrPromise

from mcpcenter.policy.types import Json


class KeyUse(Enum):
    """This says whether a kind of channel signs its messages with a key."""

    NONE = auto()
    OPTIONAL = auto()
    REQUIRED = auto()


@dataclass(frozen=True, slots=True)
class Destination:
    """A destination is a channel's address, signing key and proxy, with their secrets filled in."""

    url: str
    key: str
    proxy: str


@dataclass(frozen=True, slots=True)
class OutgoingMessage:
    """This is a notification as one channel is to send it."""

    id: str  # It is the same on each attempt, so that a receiver can tell a repeat.
    title: str
    text: str  # It ends with the mentions.
    data: Json  # This says the same as the title and the text, for a program.
    chat_ids: Sequence[str]  # These are the ids in this chat of the people who are mentioned.
    emails: Sequence[str]


class DeliveryError(Exception):
    """The service did not take the message. The exception's text says why, and may hold secrets."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ChannelKind:
    """This describes one kind of channel. `send` raises DeliveryError or UpstreamError if it fails."""

    label: StrOrPromise
    menu_position: int
    url_format: str  # This is the address as the service hands it out, with "…" for each part that varies.
    send: Callable[[Destination, OutgoingMessage], None]
    mention_format: str = ""  # It has `{id}` in it. Members can be given an id only for a kind that has one.
    key_use: KeyUse = KeyUse.NONE
    accepts_proxy: bool = True
    accepts_checkpoints: bool = False

    @property
    def accepts_key(self) -> bool:
        return self.key_use is not KeyUse.NONE

    def is_valid_url(self, url: str) -> bool:
        return re.fullmatch(re.escape(self.url_format).replace("…", r"\S*"), url) is not None
