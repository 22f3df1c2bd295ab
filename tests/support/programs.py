"""These functions find the programs that a test needs, and skip the test if one is missing."""

import shutil
import subprocess
from pathlib import Path

import pytest

from mcpcenter.upstream.processes.sandbox import find_sandbox_error

ROOT = Path(__file__).resolve().parents[2]
NODE_MODULES = ROOT / "tests" / "node" / "node_modules"


def require_program(*names):
    """Return the path of the first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def require_sandbox():
    if error := find_sandbox_error():
        pytest.skip(error)


def require_node_package(name, oldest_node):
    """Return the folder of a package of tests/node, which needs at least this major version of Node."""
    version = subprocess.check_output([require_program("node"), "--version"], text=True)
    if int(version[1:].partition(".")[0]) < oldest_node:
        pytest.skip(f"{name} needs Node {oldest_node} or later")
    found = NODE_MODULES / name
    return found if found.exists() else pytest.skip(f"{name} is not installed: run `npm ci` in tests/node")


def require_node_program(name, oldest_node=18):
    """Return the path of a program that a package of tests/node provides."""
    return str(require_node_package(f".bin/{name}", oldest_node))
