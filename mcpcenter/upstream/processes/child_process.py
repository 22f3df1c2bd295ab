"""Runs child processes that end, with their whole group, when they are closed or the center dies."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from subprocess import DEVNULL
from typing import Any

# It reads a process id, and waits for the end of its input, which comes however the center ends, `kill -9` included.
WATCHDOG_SCRIPT = """
read -r group || exit
read -r _
kill -TERM "-$group" || exit
for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 0.1; kill -0 "-$group" || exit; done
kill -KILL "-$group"
"""
GRACE_SECONDS = 0.5


@asynccontextmanager
async def run_child_process(command: Sequence[str], **options: Any) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run a command while this block runs, and then end it with all the processes that it has started."""
    async with _run_watchdog() as watchdog_input:

        def report_pid() -> None:
            # This runs in the child, because the center may die before it has learnt the id.
            os.write(watchdog_input, b"%d\n" % os.getpid())

        process = await asyncio.create_subprocess_exec(
            *command, start_new_session=True, preexec_fn=report_pid, **options
        )
        try:
            yield process
        finally:
            if process.stdin:
                process.stdin.close()  # This is how MCP asks a server to stop.
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), GRACE_SECONDS)


@asynccontextmanager
async def _run_watchdog() -> AsyncIterator[int]:
    """Yield a file descriptor. The process group whose id is written to it is ended when this block ends."""
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor, "rb") as reader, os.fdopen(write_descriptor, "wb") as writer:
        watchdog = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", WATCHDOG_SCRIPT),
            stdin=reader,
            stdout=DEVNULL,
            stderr=DEVNULL,
            env={"PATH": "/usr/bin:/bin"},
            start_new_session=True,
        )
        try:
            yield write_descriptor
        finally:
            writer.close()
            await watchdog.wait()
