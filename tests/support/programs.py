"""System programs. A test that needs a missing one is skipped."""

import shutil
import subprocess
from pathlib import Path

import pytest

from mcpcenter.upstream.processes.sandbox import find_sandbox_error

ROOT = Path(__file__).resolve().parents[2]
NODE_MODULES = ROOT / "tests" / "node" / "node_modules"


def require_program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def require_sandbox():
    if why := find_sandbox_error():
        pytest.skip(why)


def require_node_package(name, oldest_node):
    version = subprocess.check_output([require_program("node"), "--version"], text=True)
    if int(version[1:].partition(".")[0]) < oldest_node:
        pytest.skip(f"{name} needs Node {oldest_node} or later")
    found = NODE_MODULES / name
    return found if found.exists() else pytest.skip(f"{name} is not installed: run `npm ci` in tests/node")


def require_node_program(name, oldest_node=18):
    return str(require_node_package(f".bin/{name}", oldest_node))
