"""This step sets aside homes whose id now means another user or server, as after a return to an earlier version."""

from mcpcenter.actions.servers import member_files


def run() -> None:
    member_files.set_aside_orphaned_homes()
