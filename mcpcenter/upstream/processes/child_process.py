"""Child processes that end, with their whole group, when they are closed and when the center dies."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from subprocess import DEVNULL
from typing import Any

# Reads a process id, and waits for the end of its input, which comes however the center ends, `kill -9` included.
GUARD = """
read -r group || exit
read -r _
kill -TERM "-$group" || exit
for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 0.1; kill -0 "-$group" || exit; done
kill -KILL "-$group"
"""
GRACE_SECONDS = 0.5


@asynccontextmanager
async def _guard() -> AsyncIterator[int]:
    """Where to write the id of the group that must end."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as heard, os.fdopen(writing, "wb") as told:
        guard = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", GUARD),
            stdin=heard,
            stdout=DEVNULL,
            stderr=DEVNULL,
            env={"PATH": "/usr/bin:/bin"},
            start_new_session=True,
        )
        try:
            yield writing
        finally:
            told.close()
            await guard.wait()


@asynccontextmanager
async def run_child_process(command: Sequence[str], **options: Any) -> AsyncIterator[asyncio.subprocess.Process]:
    async with _guard() as guard:

        def report() -> None:
            """In the child, because the center may die before it has learnt the id."""
            os.write(guard, b"%d\n" % os.getpid())

        process = await asyncio.create_subprocess_exec(*command, start_new_session=True, preexec_fn=report, **options)
        try:
            yield process
        finally:
            if process.stdin:
                process.stdin.close()  # The polite way to stop an MCP server.
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), GRACE_SECONDS)
