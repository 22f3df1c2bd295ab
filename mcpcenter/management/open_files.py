"""This module raises the process's limit of open files, which is usually 1,024."""

import resource
import sys

MAX_OPEN_FILES = 10_240 if sys.platform == "darwin" else 65_536  # macOS refuses more.


def raise_open_file_limit() -> None:
    """Raise the limit as far as is allowed. Each connected host takes a file, and each running check several."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(MAX_OPEN_FILES, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
