"""A progress bar, for a terminal."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

WIDTH = 40


def show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        bar = f"[{'#' * (done * WIDTH // total):{WIDTH}}] {done * 100 // total:3}%"
        print(bar if done < total else " " * len(bar), end="\r", file=sys.stderr, flush=True)


@contextmanager
def show_elapsed_time() -> Iterator[None]:
    """For work that cannot tell how far it has come. Each line that is printed meanwhile overwrites it."""
    began, done = time.monotonic(), threading.Event()

    def count() -> None:
        while not done.wait(1):
            print(f"{time.monotonic() - began:.0f} s…", end="\r", file=sys.stderr, flush=True)

    if sys.stderr.isatty():
        threading.Thread(target=count, daemon=True).start()
    try:
        yield
    finally:
        done.set()
