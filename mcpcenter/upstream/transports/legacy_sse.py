"""Implements the legacy SSE transport: one event stream, whose first event names the address to post to."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.http_client import HttpClient, is_event_stream, read_events
from mcpcenter.upstream.transports.streams import Dispatcher, MessageStreams


@asynccontextmanager
async def connect(client: HttpClient, streams: MessageStreams) -> AsyncIterator[Dispatcher]:
    """Open the server's event stream, and yield a dispatcher that uses it."""
    response = await client.send("GET", {"Accept": "text/event-stream"})
    async with response, aclosing(read_events(response)) as events:
        if not is_event_stream(response):
            raise UpstreamError(ErrorCause.HTTP_STATUS, response.status)
        first_event = await anext(events, None)
        if first_event is None or first_event.event != "endpoint":
            raise UpstreamError(ErrorCause.UNREADABLE, "the stream names no endpoint")
        post_location = first_event.data

        async def read() -> None:
            async for event in events:
                await streams.receive(event.data)

        async def write(message: bytes, headers: dict[str, str]) -> None:
            headers = headers | {"Content-Type": "application/json"}
            async with await client.send("POST", headers, message, post_location) as reply:
                if not reply.ok:
                    raise UpstreamError(ErrorCause.HTTP_STATUS, reply.status)

        async with streams.run_transport(write, read):
            yield Dispatcher(streams.read_stream, streams.write_stream)
