"""What was decided under a policy that has changed since must be decided again."""

from collections.abc import Iterator
from contextlib import contextmanager

from audit.log import Recording, recording


class Stale(Exception):
    pass


@contextmanager
def recording_under(policy_version: int | None) -> Iterator[Recording]:
    """Without a version, under any policy."""
    with recording() as log:
        if policy_version not in (None, log.found.policy_version):
            raise Stale
        yield log
