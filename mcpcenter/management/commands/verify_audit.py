from itertools import islice
from typing import Any

from django.core.management.base import CommandError

from audit.models import Head
from audit.verify import faults
from mcpcenter.management.base import CenterCommand

MOST_SHOWN = 50


class Command(CenterCommand):
    help = "Check the audit log's chain and checkpoints. Exits with 0 only if all is well."

    def handle(self, *args: Any, **options: Any) -> None:
        events = Head.objects.get().seq
        if found := [fault.text for fault in islice(faults(self._show_progress), MOST_SHOWN)]:
            raise CommandError("\n".join(["The audit log was tampered with.", *found]))
        self.stdout.write(f"The audit log is intact: {events} events.")

    def _show_progress(self, done: int, total: int) -> None:
        if self.stderr.isatty():
            self.stderr.write(f"{done * 100 // total:3}%" if done < total else "    ", str, ending="\r")
