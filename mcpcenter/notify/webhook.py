"""Posting a message as JSON, signed as Standard Webhooks describes."""

import asyncio
import hmac
import time
from base64 import b64encode

import msgspec

from mcpcenter.notify.messages import Message
from mcpcenter.queries.wording import failure_text
from mcpcenter.upstream.endpoint import Endpoint, Transport
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.network import Network

PATIENCE = 10


def send(message_id: str, url: str, key: str, proxy: str, message: Message) -> str:
    """What went wrong, if anything."""
    body, at = msgspec.json.encode(message.data | {"text": message.title}), str(int(time.time()))
    signature = b64encode(hmac.digest(key.encode(), f"{message_id}.{at}.".encode() + body, "sha256")).decode()
    headers = {"webhook-id": message_id, "webhook-timestamp": at, "webhook-signature": f"v1,{signature}"}
    try:
        status = asyncio.run(_post(Network(Endpoint("webhook", Transport.HTTP, url, proxy=proxy)), headers, body))
    except Failure as failure:
        return failure_text(failure.cause, failure.detail)
    except TimeoutError:
        return failure_text(Cause.TIMEOUT, str(PATIENCE))
    return "" if 200 <= status < 300 else f"HTTP {status}"


async def _post(network: Network, headers: dict[str, str], body: bytes) -> int:
    try:
        async with asyncio.timeout(PATIENCE):
            return (await network.send("POST", headers | {"Content-Type": "application/json"}, body)).status
    finally:
        await network.close()
