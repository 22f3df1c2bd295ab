"""The examples, links, commands and settings in the documentation work."""

import re
import sys
from pathlib import Path

import httpx2
import pytest

from mcpcenter.actions.dry_run import run_and_roll_back
from tests.support.center import apply_policy
from tests.support.installation import ServeProcess
from tests.support.programs import ROOT, require_program

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_policy_examples_apply(database):
    examples = [text for page in PAGES for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    assert examples
    for example in examples:
        assert run_and_roll_back(lambda example=example: apply_policy(example)).changes


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([\w./-]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("target", ["demo", "run"])
def test_the_readmes_commands_start_a_center_that_can_be_entered(installed, target):
    for readme in ROOT.glob("README*.md"):
        assert re.findall(r"^make (\w+)", readme.read_text(), re.MULTILINE) == ["demo", "run", "test"]
    make = [
        require_program("make"),
        "--no-print-directory",
        "--assume-old=install",
        f"BIN={Path(sys.executable).parent}",
    ]
    serving = ServeProcess.spawn([*make, target, f"ARGS=--port {installed.port}"], installed.env, ROOT)
    try:
        link = next(line for line in iter(serving.line, "") if "/accounts/link/" in line).split()[-1]
        assert httpx2.get(link).status_code == 200
    finally:
        serving.stop()


def test_every_setting_is_documented():
    settings = set(re.findall(r'env\.\w+\(\s*"(\w+)"', (ROOT / "mcpcenter" / "settings.py").read_text())) - {"DEMO"}
    assert set(re.findall(r"^\| `([A-Z_]+)`", (ROOT / "docs" / "running.md").read_text(), re.MULTILINE)) == settings
