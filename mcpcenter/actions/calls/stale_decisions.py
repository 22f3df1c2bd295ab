"""Detects that the policy has changed since a call was decided, so that the call is decided again."""

from collections.abc import Iterator
from contextlib import contextmanager

from audit.log import LogTransaction, Position, log_transaction


class StaleDecision(Exception):
    """The decision was made under a policy that is no longer the committed one."""


def is_current(policy_version: int | None, head: Position) -> bool:
    """Return whether the policy is still at this version. None stands for any version."""
    return policy_version is None or policy_version == head.policy_version


@contextmanager
def recording_at_version(policy_version: int | None) -> Iterator[LogTransaction]:
    """Lock the log as `log_transaction` does, but raise `StaleDecision` unless the policy is still at this version."""
    with log_transaction() as log:
        if not is_current(policy_version, log.start_position):
            raise StaleDecision
        yield log
