"""This package holds the upgrade steps that need the keys, the log or the data directory, which migrations lack.

A step is a module of this package with a function `run`. A migration schedules it by adding a `PendingUpgrade` with the
module's name. It runs after all migrations, with today's models, and again at the next start if it was interrupted.
"""

from importlib import import_module

from audit.database import exclusive_lock
from mcpcenter.models import PendingUpgrade


def run_pending() -> None:
    """Run each scheduled step in one process, while others that start at the same time wait."""
    if not PendingUpgrade.objects.exists():
        return
    with exclusive_lock("prepare"):
        for pending in PendingUpgrade.objects.order_by("name"):
            import_module(f"{__name__}.{pending.name}").run()
            pending.delete()
