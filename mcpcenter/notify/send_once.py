"""This module sends one delivery through its channel, in the way that the channel's kind defines."""

import re

from django.db import connection

from mcpcenter.channels.base import ChannelKind, DeliveryError, Destination, OutgoingMessage
from mcpcenter.channels.registry import CHANNEL_KINDS
from mcpcenter.models import Delivery
from mcpcenter.notify.messages import build_message
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.queries.messages.server_errors import format_failure
from mcpcenter.upstream.errors import ErrorCause, UpstreamError

MAX_MENTIONS = 20
MAX_ERROR_LENGTH = 500
TOKEN_LIKE = re.compile(r"[\w-]{16,}")


def send_delivery(delivery: Delivery) -> str:
    """Send a delivery's message once. Return what went wrong, with secrets masked, or "" if it was sent."""
    try:
        destination = delivery.channel.reveal_destination()
    except KeyError as missing:
        return format_failure(ErrorCause.MISSING_SECRET, missing.args[0])
    kind = CHANNEL_KINDS[delivery.channel.kind]
    message = _build_outgoing_message(delivery, kind)
    connection.close()  # Channels that hang would otherwise use up the worker's database connections.
    try:
        kind.send(destination, message)
    except UpstreamError as error:
        return _mask_error(format_failure(error.cause, error.detail), destination)
    except DeliveryError as error:
        return _mask_error(str(error), destination)
    return ""


def _build_outgoing_message(delivery: Delivery, kind: ChannelKind) -> OutgoingMessage:
    """Return the delivery's message with a mention of each person concerned who has an id in this chat."""
    message = build_message(delivery)
    chat = delivery.channel.kind
    chat_ids = [person.chat_ids[chat] for person in message.people if chat in person.chat_ids][:MAX_MENTIONS]
    mentions = [kind.mention_format.format(id=chat_id) for chat_id in chat_ids]
    return OutgoingMessage(
        id=delivery.uid.hex,
        title=message.title,
        text=" ".join([message.text, *mentions]),
        data=message.data,
        chat_ids=chat_ids,
        emails=[person.email for person in message.people if person.email],
    )


def _mask_error(text: str, destination: Destination) -> str:
    """Return an error's text fit for the delivery log: short, and without the address, the key or a token in them."""
    tokens = TOKEN_LIKE.findall(f"{destination.url} {destination.proxy}")
    masked = Masker([destination.url, destination.key, *tokens]).mask_text(text)
    return masked.replace("\0", "")[:MAX_ERROR_LENGTH]
