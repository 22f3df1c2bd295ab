"""Implements the stdio transport. It starts a server's process, and reads its messages and its other output."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from subprocess import PIPE

from mcpcenter.upstream.endpoint import MAX_MESSAGE_BYTES, Endpoint
from mcpcenter.upstream.errors import ErrorCause, UpstreamError
from mcpcenter.upstream.homes.workspace import Workspace, open_workspace
from mcpcenter.upstream.processes.child_process import run_child_process
from mcpcenter.upstream.processes.output import MAX_OUTPUT_BYTES, STDOUT_PREFIX
from mcpcenter.upstream.transports.stdio_command import build_launch_command
from mcpcenter.upstream.transports.stdio_dispatcher import StdioDispatcher
from mcpcenter.upstream.transports.streams import Dispatcher, MessageStreams

OutputHandler = Callable[[bytes], None]


@asynccontextmanager
async def connect(endpoint: Endpoint, streams: MessageStreams, on_output: OutputHandler) -> AsyncIterator[Dispatcher]:
    """Start the server's process, and yield a dispatcher for it. `on_output` gets all it prints that is no message."""
    async with AsyncExitStack() as stack:
        try:
            workspace = await stack.enter_async_context(open_workspace(endpoint))
        except OSError as error:
            raise UpstreamError(ErrorCause.NO_HOME, error.strerror or error) from None
        try:
            command, env = await asyncio.to_thread(build_launch_command, endpoint, workspace)
            starting = run_child_process(
                command, env=env, cwd=workspace.home, stdin=PIPE, stdout=PIPE, stderr=PIPE, limit=MAX_MESSAGE_BYTES
            )
            process = await stack.enter_async_context(starting)
        except (OSError, ValueError) as error:
            raise UpstreamError(ErrorCause.NO_COMMAND, f"{endpoint.command[0]}: {error}") from None
        assert process.stdin and process.stderr
        dispatcher = StdioDispatcher(streams, process.stdin, workspace.turn_lock)
        stderr_task = asyncio.create_task(_read_stderr(process.stderr, streams, on_output))
        stack.callback(stderr_task.cancel)

        async def read() -> None:
            assert process.stdout
            await _read_stdout(process.stdout, dispatcher, workspace, on_output)
            await asyncio.wait([stderr_task], timeout=0.5)  # Its last words say why it exited.
            raise UpstreamError(ErrorCause.EXITED)

        async with streams.run_transport(dispatcher.write, read):
            yield dispatcher


async def _read_stdout(
    stdout: asyncio.StreamReader, dispatcher: StdioDispatcher, workspace: Workspace, on_output: OutputHandler
) -> None:
    has_started = False
    try:
        while line := await stdout.readline():
            is_message = await dispatcher.receive(line)
            if is_message and not has_started:
                has_started = True
                workspace.mark_started()
            elif not is_message and line.strip():
                on_output(STDOUT_PREFIX + line[: MAX_OUTPUT_BYTES + 1].rstrip() + b"\n")
    except ValueError:  # The line is longer than the reader's limit.
        raise UpstreamError(ErrorCause.TOO_LARGE, MAX_MESSAGE_BYTES >> 20) from None


async def _read_stderr(stderr: asyncio.StreamReader, streams: MessageStreams, on_output: OutputHandler) -> None:
    while chunk := await stderr.read(MAX_OUTPUT_BYTES):
        on_output(chunk)
        await streams.throttle()
    on_output(b"\n")
