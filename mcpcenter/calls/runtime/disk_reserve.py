"""Keeping room on the disk for changes and closing events."""

import shutil
from contextlib import suppress

from django.conf import settings

BLOCK = bytes(1 << 20)


def has_room() -> bool:
    """For calls. A quarter of the reserve is held in a file, and given up if something else fills the disk."""
    ballast, free = settings.DATA_DIR / "reserve", shutil.disk_usage(settings.DATA_DIR).free
    if free < settings.RESERVE_BYTES / 4:
        ballast.unlink(missing_ok=True)
    elif free > settings.RESERVE_BYTES * 1.5 and not ballast.exists():
        with suppress(OSError), ballast.open("wb") as file:
            file.writelines([BLOCK] * (settings.RESERVE_BYTES // 4 // len(BLOCK)))
    return bool(free >= settings.RESERVE_BYTES)
