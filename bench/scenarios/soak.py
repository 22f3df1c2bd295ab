"""This uses a center steadily and in varied ways for a long time, to see whether memory, files or processes pile up."""

import time
from argparse import Namespace
from collections.abc import Iterator

from bench import driver, processes
from bench.measuring import Row, run_load

SAMPLES = 5
WORKLOAD = ["--work", "sleep", "--size", "50", "--callers", "16", "--seconds", "10"]


def _measure_usage(pid: int) -> Row:
    """Return the process's memory and its children's in MiB, their open files, and their number."""
    tree = driver.list_process_tree([pid])
    memory = [process.memory_full_info().pss >> 20 for process in tree]
    return [memory[0], sum(memory[1:]), sum(process.num_fds() for process in tree), len(tree)]


def measure(options: Namespace) -> Iterator[Row]:
    with (
        processes.run_upstream() as url,
        processes.run_new_center({"up": {"url": url, "tools": {"*": "low"}}}) as center,
    ):
        api = center.open_api()
        fetch_page = center.open_console()
        calls = 0
        started = time.monotonic()
        yield ["minute", "calls so far", "`serve`, MiB", "its children, MiB", "open files", "processes"]
        for sample in range(1, SAMPLES + 1):
            while time.monotonic() < started + options.minutes * 60 * sample / SAMPLES:
                for version in driver.PROTOCOL_VERSIONS:
                    arguments = ["--era", version, *WORKLOAD]
                    calls += run_load(*center.build_driver_arguments(), *arguments)["calls"]
                    token = api.get("/tokens/").json()["results"][0]
                    api.delete(f"/tokens/{token['id']}/").raise_for_status()
                for page in ("/", "/mcpcenter/call/", "/connect/"):
                    fetch_page(page)
            yield [options.minutes * sample / SAMPLES, calls, *_measure_usage(center.pid)]
