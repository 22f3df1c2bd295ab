"""Posting a message as JSON, signed as Standard Webhooks describes."""

import asyncio
import hmac
import time
from base64 import b64encode

import msgspec

from mcpcenter.notify.messages import Message
from mcpcenter.queries.messages import format_failure
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.http_client import HttpClient

PATIENCE = 10


def send(message_id: str, url: str, key: str, proxy: str, message: Message) -> str:
    """What went wrong, if anything."""
    body, at = msgspec.json.encode(message.data | {"text": message.title}), str(int(time.time()))
    signature = b64encode(hmac.digest(key.encode(), f"{message_id}.{at}.".encode() + body, "sha256")).decode()
    headers = {"webhook-id": message_id, "webhook-timestamp": at, "webhook-signature": f"v1,{signature}"}
    try:
        status = asyncio.run(_post(HttpClient(Endpoint("webhook", Transport.HTTP, url, proxy=proxy)), headers, body))
    except UpstreamError as failure:
        return format_failure(failure.cause, failure.detail)
    except TimeoutError:
        return format_failure(ErrorCause.TIMEOUT, str(PATIENCE))
    return "" if 200 <= status < 300 else f"HTTP {status}"


async def _post(network: HttpClient, headers: dict[str, str], body: bytes) -> int:
    try:
        async with asyncio.timeout(PATIENCE):
            return (await network.send("POST", headers | {"Content-Type": "application/json"}, body)).status
    finally:
        await network.close()
