"""The stdio transport."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from subprocess import PIPE

from mcpcenter.upstream import workspace
from mcpcenter.upstream.endpoint import LARGEST_MESSAGE, Endpoint
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.launch import launch_of
from mcpcenter.upstream.output import KEPT_BYTES, NOISE_MARK
from mcpcenter.upstream.pipe import PipeDispatcher
from mcpcenter.upstream.process import tethered
from mcpcenter.upstream.streams import Dispatcher, Streams


@asynccontextmanager
async def connect(
    endpoint: Endpoint, streams: Streams, on_output: Callable[[bytes], None]
) -> AsyncIterator[Dispatcher]:
    async with AsyncExitStack() as stack:
        try:
            own = await stack.enter_async_context(workspace.opened(endpoint))
        except OSError as error:
            raise Failure(Cause.NO_HOME, error.strerror or error) from None
        try:
            command, options = await asyncio.to_thread(launch_of, endpoint, own)
            options |= {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "limit": LARGEST_MESSAGE}
            process = await stack.enter_async_context(tethered(command, **options))
        except (OSError, ValueError) as error:
            raise Failure(Cause.NO_COMMAND, f"{endpoint.command[0]}: {error}") from None
        stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
        assert stdin and stdout and stderr

        async def read_errors() -> None:
            while chunk := await stderr.read(KEPT_BYTES):
                on_output(chunk)
                await streams.pace()
            on_output(b"\n")

        async def read() -> None:
            has_spoken = False
            try:
                while line := await stdout.readline():
                    is_message = await dispatcher.take(line)
                    if is_message and not has_spoken:
                        has_spoken = True
                        own.note_started()
                    elif not is_message and line.strip():
                        on_output(NOISE_MARK + line[: KEPT_BYTES + 1].rstrip() + b"\n")
            except ValueError:
                raise Failure(Cause.TOO_LARGE, LARGEST_MESSAGE >> 20) from None
            await asyncio.wait([errors], timeout=0.5)
            raise Failure(Cause.EXITED)

        def send_line(message: bytes) -> None:
            if not stdin.is_closing():
                with suppress(ConnectionError):  # The reader reports the exit.
                    stdin.write(message + b"\n")

        async def write(message: bytes, headers: dict[str, str]) -> None:
            send_line(message)
            await drain()

        async def drain() -> None:
            with suppress(ConnectionError):
                await stdin.drain()

        dispatcher = PipeDispatcher(streams, send_line, drain, own.turns)
        errors = asyncio.create_task(read_errors())
        stack.callback(errors.cancel)
        async with streams.pumping(write, read):
            yield dispatcher
