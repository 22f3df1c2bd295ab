"""Steady and varied use for a long time, to see whether memory, files or processes pile up."""

import time
from argparse import Namespace
from collections.abc import Iterator

from bench import driver, gateways
from bench.measuring import Row, load

CHECKS = 5


def _usage(pid: int) -> Row:
    tree = driver.process_tree([pid])
    memory = [process.memory_full_info().pss >> 20 for process in tree]
    return [memory[0], sum(memory[1:]), sum(process.num_fds() for process in tree), len(tree)]


def rows(options: Namespace) -> Iterator[Row]:
    with gateways.upstream() as url, gateways.center({"up": {"url": url, "tools": {"*": "low"}}}) as center:
        api, console, calls, began = center.api(), center.console(), 0, time.monotonic()
        yield ["minute", "calls so far", "`serve`, MiB", "its children, MiB", "open files", "processes"]
        for check in range(1, CHECKS + 1):
            while time.monotonic() < began + options.minutes * 60 * check / CHECKS:
                for era in (driver.SESSIONS, driver.STATELESS):
                    arguments = ["--era", era, "--work", "sleep", "--size", "50", "--callers", "16", "--seconds", "10"]
                    calls += load(*center.driver_arguments(), *arguments)["calls"]
                    api.delete(f"/tokens/{api.get('/tokens/').json()['results'][0]['id']}/").raise_for_status()
                for page in ("/", "/mcpcenter/call/", "/connect/"):
                    console(page)
            yield [options.minutes * check / CHECKS, calls, *_usage(center.pid)]
