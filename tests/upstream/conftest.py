"""Provides an npm registry on this machine."""

import pytest

from tests.support.npm_registry import NpmRegistry
from tests.support.programs import require_program, require_sandbox


@pytest.fixture
def registry():
    require_program("npx")
    require_sandbox()
    with NpmRegistry() as running:
        yield running
