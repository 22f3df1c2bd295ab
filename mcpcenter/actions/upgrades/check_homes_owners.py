"""After a return to an earlier version, its users may have been given ids under which others have files."""

from mcpcenter.actions import homes


def run() -> None:
    homes.set_aside_homes_older_than_their_owners()
