"""A port that a test is given is still its own when its server starts, or starts again."""

import subprocess
import sys
from pathlib import Path

import pytest

from bench.ports import free_port
from tests.support.programs import ROOT


def test_the_system_hands_our_ports_to_no_other_socket():
    setting = Path("/proc/sys/net/ipv4/ip_local_port_range")
    if not setting.exists():
        pytest.skip("not Linux")
    assert free_port() < int(setting.read_text().split()[0])


def test_two_processes_never_get_the_same_port():
    ours = {free_port() for _ in range(5)}
    asking = "from bench.ports import *; print(*[free_port() for _ in range(BLOCK)])"
    theirs = set(map(int, subprocess.check_output([sys.executable, "-c", asking], cwd=ROOT).split()))
    assert len(ours) == 5
    assert theirs
    assert not ours & theirs
