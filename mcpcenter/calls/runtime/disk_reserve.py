"""Keeps a reserve of disk space, so that changes and closing events can be written when calls have to stop."""

import shutil
from contextlib import suppress

from django.conf import settings

BLOCK = bytes(1 << 20)


def has_space_for_calls() -> bool:
    """Return whether there is enough free disk space to accept calls.

    This also holds a quarter of the reserve in a file, and deletes that file if something else fills the disk.
    """
    reserve_file = settings.DATA_DIR / "reserve"
    free = shutil.disk_usage(settings.DATA_DIR).free
    if free < settings.RESERVE_BYTES / 4:
        reserve_file.unlink(missing_ok=True)
    elif free > settings.RESERVE_BYTES * 1.5 and not reserve_file.exists():
        with suppress(OSError), reserve_file.open("wb") as file:
            file.writelines([BLOCK] * (settings.RESERVE_BYTES // 4 // len(BLOCK)))
    return bool(free >= settings.RESERVE_BYTES)
