"""The stdio transport."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from subprocess import PIPE
from typing import Any

from mcpcenter.upstream import sandbox
from mcpcenter.upstream.endpoint import LARGEST_MESSAGE, Endpoint
from mcpcenter.upstream.errand import Owner
from mcpcenter.upstream.failure import Cause, Failure
from mcpcenter.upstream.output import KEPT_BYTES, NOISE_MARK
from mcpcenter.upstream.pipe import PipeDispatcher
from mcpcenter.upstream.process import tethered
from mcpcenter.upstream.runtimes import environment, programs
from mcpcenter.upstream.streams import Dispatcher, Streams


def _launch(endpoint: Endpoint, owner: Owner) -> tuple[list[str], dict[str, Any]]:
    """Each owner has a home of its own, since servers keep state there. Only downloaded packages are shared."""
    if not programs(endpoint):
        raise Failure(Cause.NO_COMMAND, endpoint.command[0])
    home, cache = endpoint.home / str(owner or "shared"), endpoint.home / "cache"
    endpoint.home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for folder in (home, cache):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)
    if endpoint.sandbox:
        return sandbox.confined(endpoint, home, cache), {"env": environment(endpoint, sandbox.HOME, sandbox.CACHE)}
    return list(endpoint.command), {"env": environment(endpoint, home, cache), "cwd": home}


@asynccontextmanager
async def connect(
    endpoint: Endpoint, owner: Owner, streams: Streams, on_output: Callable[[bytes], None]
) -> AsyncIterator[Dispatcher]:
    async with AsyncExitStack() as stack:
        try:
            command, options = await asyncio.to_thread(_launch, endpoint, owner)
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
            try:
                while line := await stdout.readline():
                    if not await dispatcher.take(line) and line.strip():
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

        dispatcher = PipeDispatcher(streams, send_line, drain)
        errors = asyncio.create_task(read_errors())
        stack.callback(errors.cancel)
        async with streams.pumping(write, read):
            yield dispatcher
