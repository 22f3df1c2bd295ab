"""Detects that the policy has changed since a call was decided, so that the call is decided again."""

from collections.abc import Iterator
from contextlib import contextmanager

from audit.log import Position, Recording, recording


class Stale(Exception):
    """The decision was made under a policy that is no longer the committed one."""


def is_current(policy_version: int | None, head: Position) -> bool:
    """Return whether the policy is still at this version. None stands for any version."""
    return policy_version is None or policy_version == head.policy_version


@contextmanager
def recording_under(policy_version: int | None) -> Iterator[Recording]:
    """Lock the log as `recording` does, but raise `Stale` unless the policy is still at this version."""
    with recording() as log:
        if not is_current(policy_version, log.found):
            raise Stale
        yield log
