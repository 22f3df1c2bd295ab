"""These functions inspect processes, any of which may exit or become a zombie while it is being inspected."""

import psutil

from tests.support.waiting import wait_until


def matches(process, condition):
    """Return whether the process still exists and meets the condition."""
    try:
        return condition(process)
    except psutil.NoSuchProcess:  # This includes `ZombieProcess`.
        return False
    except psutil.AccessDenied:  # Linux gives an exiting process's /proc files to root.
        return False


def is_alive(process):
    """Return whether the process is running. A zombie is not."""
    return matches(process, lambda each: each.is_running() and each.status() != psutil.STATUS_ZOMBIE)


def wait_for_descendant(ancestor, condition):
    """Return a process below `ancestor` that meets the condition, once there is one."""

    def find():
        return next((each for each in ancestor.children(recursive=True) if matches(each, condition)), None)

    return wait_until(find)
