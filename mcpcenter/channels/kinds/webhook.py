"""This kind of channel posts each message as JSON, signed as the Standard Webhooks specification describes."""

import asyncio
import hmac
import time
from base64 import b64encode

import msgspec
from django.utils.translation import gettext_lazy as _

from mcpcenter.channels.base import ChannelKind, DeliveryError, Destination, KeyUse, OutgoingMessage
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.errors import ErrorCause, UpstreamError

TIMEOUT_SECONDS = 10


def send(destination: Destination, message: OutgoingMessage) -> None:
    body = msgspec.json.encode(message.data | {"text": message.title})
    timestamp = str(int(time.time()))
    digest = hmac.digest(destination.key.encode(), f"{message.id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "webhook-id": message.id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{b64encode(digest).decode()}",
        "Content-Type": "application/json",
    }
    status = asyncio.run(_post(destination, headers, body))
    if not 200 <= status < 300:
        raise DeliveryError(f"HTTP {status}")


async def _post(destination: Destination, headers: dict[str, str], body: bytes) -> int:
    """Post the body, and return the status of the response."""
    # The models import every kind, and most commands should not pay for importing an HTTP library.
    from mcpcenter.upstream.networking.http_client import HttpClient

    client = HttpClient(Endpoint("webhook", Transport.HTTP, destination.url, proxy=destination.proxy))
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            response = await client.send("POST", headers, body)
    except TimeoutError:
        raise UpstreamError(ErrorCause.TIMEOUT, TIMEOUT_SECONDS) from None
    finally:
        await client.close()
    return response.status


KIND = ChannelKind(
    label=_("signed webhook"),
    menu_position=70,
    url_format="http…://…",
    key_use=KeyUse.REQUIRED,
    accepts_checkpoints=True,
    send=send,
)
