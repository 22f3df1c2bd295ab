"""A decision that has to be made again."""


class Stale(Exception):
    """The policy has moved on from the snapshot that was decided by."""
