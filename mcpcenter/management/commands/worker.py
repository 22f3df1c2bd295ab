import os
from typing import Any

from django.utils.module_loading import import_string

from mcpcenter.management.base import CenterCommand


class Command(CenterCommand):
    help = "Run the Celery worker and its schedule. `serve` starts one by itself."

    def handle(self, *args: Any, **options: Any) -> None:
        os.nice(5)  # Calls come first.
        import_string("mcpcenter.tasks.work")()
