"""This module shows the progress of a slow command, if standard error is a terminal."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

BAR_WIDTH = 40


def show_progress(done: int, total: int) -> None:
    """Draw a progress bar, and erase it once `done` reaches `total`."""
    if sys.stderr.isatty():
        bar = f"[{'#' * (done * BAR_WIDTH // total):{BAR_WIDTH}}] {done * 100 // total:3}%"
        print(bar if done < total else " " * len(bar), end="\r", file=sys.stderr, flush=True)


@contextmanager
def show_elapsed_time() -> Iterator[None]:
    """Show a count of seconds during work that cannot tell its progress. Each printed line overwrites it."""
    started_at = time.monotonic()
    done = threading.Event()

    def print_seconds() -> None:
        while not done.wait(1):
            print(f"{time.monotonic() - started_at:.0f} s…", end="\r", file=sys.stderr, flush=True)

    if sys.stderr.isatty():
        threading.Thread(target=print_seconds, daemon=True).start()
    try:
        yield
    finally:
        done.set()
