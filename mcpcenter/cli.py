"""This module is the entry point of the `mcpcenter` command."""

import atexit
import gc
import os
import sys
from io import TextIOWrapper

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def main(arguments: list[str] | None = None) -> None:
    """Run the management command that `arguments` name, which by default are the process's own."""
    gc.set_threshold(20_000)  # Imports and calls both make many objects, and few cycles.
    atexit.register(gc.freeze)  # Python would go through them all once more as it ends.
    os.environ["DJANGO_SETTINGS_MODULE"] = "mcpcenter.settings"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8")  # Whatever the locale, an exported policy must read back.
    try:
        import mcpcenter.settings  # noqa: F401  Django would hide a wrong setting behind "Unknown command".

        execute_from_command_line(arguments)
    except ImproperlyConfigured as error:
        sys.exit(str(error))
