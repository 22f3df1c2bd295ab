"""This module lets an action do a slow read of the policy before it locks the audit log, which holds up calls."""

from collections.abc import Callable
from typing import TypeVar

from audit.log import get_uncommitted_parts, read_versions

T = TypeVar("T")


def read_ahead(read: Callable[[], T]) -> Callable[[], T]:
    """Call `read` now, and return a function that gives its result under the lock.

    That function calls `read` again if the policy has changed since, so `read` must depend only on the policy.
    """
    if get_uncommitted_parts():  # The lock is held already, and the version does not show what has changed under it.
        return read
    policy_version, _ticket_version = read_versions()
    result = read()

    def get_result() -> T:
        is_current = read_versions()[0] == policy_version and not get_uncommitted_parts()
        return result if is_current else read()

    return get_result
