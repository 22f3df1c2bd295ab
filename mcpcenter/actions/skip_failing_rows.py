"""This module keeps one bad row from blocking the rest of a background job's work."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeVar

from django.db import OperationalError

T = TypeVar("T")
logger = logging.getLogger(__name__)


class TimeLimitExceeded(Exception):
    """A background job has run for longer than its time limit."""


def run_for_each(items: Iterable[T], work: Callable[[T], None]) -> None:
    """Call `work` on every item, even after it has raised for some. Then raise the first error, having logged others.

    Stop at once at the job's time limit, or if the database is locked or away, since every item would wait for it.
    """
    first_error: Exception | None = None
    for item in items:
        try:
            work(item)
        except (OperationalError, TimeLimitExceeded):
            raise
        except Exception as error:
            if first_error:
                logger.exception("A background job failed on a further item.")
            first_error = first_error or error
    if first_error:
        raise first_error
