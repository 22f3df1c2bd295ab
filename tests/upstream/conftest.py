import shutil

import pytest
from django.conf import settings

from tests.parts.programs import need_sandbox, system_program
from tests.parts.registry import Registry


@pytest.fixture(autouse=True)
def no_homes():
    """Each test's database gives out the same ids again."""
    shutil.rmtree(settings.DATA_DIR / "homes", ignore_errors=True)


@pytest.fixture
def registry():
    system_program("npx")
    need_sandbox()
    with Registry() as running:
        yield running
