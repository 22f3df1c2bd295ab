"""The stdio transport."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from subprocess import PIPE

from mcpcenter.upstream.endpoint import LARGEST_MESSAGE, Endpoint
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.process import tethered
from mcpcenter.upstream.streams import Dispatcher, Streams, parse

KEPT_OUTPUT = 16 << 10


def environment(endpoint: Endpoint) -> dict[str, str]:
    """Of the center's own environment, only PATH is passed on."""
    return {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(endpoint.home), "LANG": "C.UTF-8", **endpoint.env}


@asynccontextmanager
async def connect(
    endpoint: Endpoint, streams: Streams, on_output: Callable[[bytes], None]
) -> AsyncIterator[Dispatcher]:
    async with AsyncExitStack() as stack:
        try:
            endpoint.home.mkdir(parents=True, exist_ok=True)
            pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "limit": LARGEST_MESSAGE}
            process = await stack.enter_async_context(
                tethered(endpoint.command, env=environment(endpoint), cwd=endpoint.home, **pipes)
            )
        except OSError as error:
            raise Failure(Cause.NO_COMMAND, f"{endpoint.command[0]}: {error.strerror}") from None
        stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
        assert stdin and stdout and stderr

        async def read_errors() -> None:
            while chunk := await stderr.read(KEPT_OUTPUT):
                on_output(chunk)
                await asyncio.sleep(0.001)  # Reading from a full buffer never yields by itself.

        async def read() -> None:
            try:
                while line := await stdout.readline():
                    if message := parse(line):
                        await streams.deliver(message)
                    elif line.strip():
                        on_output(b"[stdout] " + line[:KEPT_OUTPUT])
                        await asyncio.sleep(0)
            except ValueError:
                raise Failure(Cause.TOO_LARGE, LARGEST_MESSAGE >> 20) from None
            await asyncio.wait([errors], timeout=0.5)
            raise Failure(Cause.EXITED)

        async def write(message: bytes) -> None:
            if not stdin.is_closing():
                with suppress(ConnectionError):  # The reader reports the exit.
                    stdin.write(message + b"\n")
                    await stdin.drain()

        errors = asyncio.create_task(read_errors())
        stack.callback(errors.cancel)
        async with streams.pumping(write, read):
            yield Dispatcher(streams.read_stream, streams.write_stream)
