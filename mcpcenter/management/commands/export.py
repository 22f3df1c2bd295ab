"""The `export` command prints the policy as YAML."""

from typing import Any

from mcpcenter.management.base import CenterCommand
from mcpcenter.policyfile.export import export_policy


class Command(CenterCommand):
    """Django runs this class as `mcpcenter export`."""

    help = "Print the policy as YAML. It holds no secret."
    shows_elapsed_time = True

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(export_policy())
