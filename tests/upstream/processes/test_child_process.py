"""Checks that no child process outlives the center."""

import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.processes import is_alive
from tests.support.waiting import wait_until

DIES_WHILE_STARTING = """
import asyncio, os, sys, uvloop
from mcpcenter.upstream.processes.child_process import run_child_process

async def start_and_die(*command, start=asyncio.create_subprocess_exec, **options):
    process = await start(*command, **options)
    if command[0] == "sleep":
        print(process.pid, flush=True)
        os._exit(0)
    return process

async def main():
    asyncio.create_subprocess_exec = start_and_die
    async with run_child_process(["sleep", "30"], stdout=asyncio.subprocess.DEVNULL):
        pass

sys.modules[sys.argv[1]].run(main())
"""


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_child_ends_even_if_the_center_dies_while_starting_it(loop):
    pid = int(subprocess.check_output([sys.executable, "-c", DIES_WHILE_STARTING, loop]))
    with suppress(psutil.NoSuchProcess):
        wait_until(lambda: not is_alive(psutil.Process(pid)))
