"""The legacy transport: one event stream, which names the address to post to."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.networking.http_client import HttpClient, is_event_stream, read_events
from mcpcenter.upstream.transports.streams import Dispatcher, MessageStreams


@asynccontextmanager
async def connect(network: HttpClient, streams: MessageStreams) -> AsyncIterator[Dispatcher]:
    response = await network.send("GET", {"Accept": "text/event-stream"})
    async with response, aclosing(read_events(response)) as events:
        if not is_event_stream(response):
            raise UpstreamError(ErrorCause.HTTP_STATUS, response.status)
        first = await anext(events, None)
        if first is None or first.event != "endpoint":
            raise UpstreamError(ErrorCause.UNREADABLE, "the stream names no endpoint")

        async def read() -> None:
            async for event in events:
                await streams.take(event.data)

        async def write(message: bytes, headers: dict[str, str]) -> None:
            async with await network.send(
                "POST", headers | {"Content-Type": "application/json"}, message, first.data
            ) as reply:
                if not reply.ok:
                    raise UpstreamError(ErrorCause.HTTP_STATUS, reply.status)

        async with streams.pumping(write, read):
            yield Dispatcher(streams.read_stream, streams.write_stream)
