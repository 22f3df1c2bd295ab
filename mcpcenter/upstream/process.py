"""Child processes that end, with their whole group, when they are closed and when the center dies."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from subprocess import DEVNULL, PIPE
from typing import Any

# Waits for the end of its input, which comes however the center ends, `kill -9` included.
GUARD = 'read -r _; kill -TERM "-$0" || exit; for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 0.1; kill -0 "-$0" || exit; done; kill -KILL "-$0"'  # noqa: E501
GRACE_SECONDS = 0.5


@asynccontextmanager
async def tethered(command: Sequence[str], **options: Any) -> AsyncIterator[asyncio.subprocess.Process]:
    process = await asyncio.create_subprocess_exec(*command, start_new_session=True, **options)
    try:
        guard = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", GUARD, str(process.pid)),
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            env={"PATH": "/usr/bin:/bin"},
            start_new_session=True,
        )
    except BaseException:
        process.kill()
        raise
    try:
        yield process
    finally:
        if process.stdin:
            process.stdin.close()  # The polite way to stop an MCP server.
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), GRACE_SECONDS)
        await guard.communicate(b"\n")
