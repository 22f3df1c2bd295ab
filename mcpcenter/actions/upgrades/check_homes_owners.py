"""After a return to an earlier version, its users may have been given ids under which others have files."""

from mcpcenter.actions.servers import member_files


def run() -> None:
    member_files.set_aside_orphaned_homes()
