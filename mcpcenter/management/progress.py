"""A progress bar, for a terminal."""

import sys

WIDTH = 40


def show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        bar = f"[{'#' * (done * WIDTH // total):{WIDTH}}] {done * 100 // total:3}%"
        print(bar if done < total else " " * len(bar), end="\r", file=sys.stderr, flush=True)
