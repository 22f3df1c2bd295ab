"""Provides an empty folder of homes, and an npm registry on this machine."""

import shutil

import pytest
from django.conf import settings

from tests.support.npm_registry import NpmRegistry
from tests.support.programs import require_program, require_sandbox


@pytest.fixture(autouse=True)
def delete_homes():
    """Delete earlier tests' homes, since each test's database gives out the same ids again."""
    shutil.rmtree(settings.DATA_DIR / "homes", ignore_errors=True)


@pytest.fixture
def registry():
    require_program("npx")
    require_sandbox()
    with NpmRegistry() as running:
        yield running
