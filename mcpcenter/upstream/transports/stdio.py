"""The stdio transport."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from subprocess import PIPE

from mcpcenter.upstream.endpoint import MAX_MESSAGE_BYTES, Endpoint
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.homes import workspace
from mcpcenter.upstream.processes.child_process import run_child_process
from mcpcenter.upstream.processes.output import MAX_OUTPUT_BYTES, NOISE_MARK
from mcpcenter.upstream.transports.stdio_command import build_launch_command
from mcpcenter.upstream.transports.stdio_dispatcher import StdioDispatcher
from mcpcenter.upstream.transports.streams import Dispatcher, MessageStreams


@asynccontextmanager
async def connect(
    endpoint: Endpoint, streams: MessageStreams, on_output: Callable[[bytes], None]
) -> AsyncIterator[Dispatcher]:
    async with AsyncExitStack() as stack:
        try:
            own = await stack.enter_async_context(workspace.open_workspace(endpoint))
        except OSError as error:
            raise UpstreamError(ErrorCause.NO_HOME, error.strerror or error) from None
        try:
            command, options = await asyncio.to_thread(build_launch_command, endpoint, own)
            options |= {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "limit": MAX_MESSAGE_BYTES}
            process = await stack.enter_async_context(run_child_process(command, **options))
        except (OSError, ValueError) as error:
            raise UpstreamError(ErrorCause.NO_COMMAND, f"{endpoint.command[0]}: {error}") from None
        stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
        assert stdin and stdout and stderr

        async def read_errors() -> None:
            while chunk := await stderr.read(MAX_OUTPUT_BYTES):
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
                        on_output(NOISE_MARK + line[: MAX_OUTPUT_BYTES + 1].rstrip() + b"\n")
            except ValueError:
                raise UpstreamError(ErrorCause.TOO_LARGE, MAX_MESSAGE_BYTES >> 20) from None
            await asyncio.wait([errors], timeout=0.5)
            raise UpstreamError(ErrorCause.EXITED)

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

        dispatcher = StdioDispatcher(streams, send_line, drain, own.turns)
        errors = asyncio.create_task(read_errors())
        stack.callback(errors.cancel)
        async with streams.pumping(write, read):
            yield dispatcher
