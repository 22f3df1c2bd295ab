from typing import Any

from mcpcenter.management.base import CenterCommand
from mcpcenter.policyfile.export import export


class Command(CenterCommand):
    help = "Print the policy as YAML. It holds no secret."
    may_be_slow = True

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(export())
