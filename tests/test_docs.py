import re

import pytest

from mcpcenter.actions.trial import rolled_back
from tests.parts.center import apply_policy
from tests.parts.programs import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_policy_examples_apply(database):
    examples = [text for page in PAGES for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    assert examples
    for example in examples:
        assert rolled_back(lambda example=example: apply_policy(example)).changes


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [
        link for link in re.findall(r"\]\((?!https:)([\w./-]+)", page.read_text()) if not (page.parent / link).exists()
    ] == []


def test_every_setting_is_documented():
    settings = set(re.findall(r'env\.\w+\(\s*"(\w+)"', (ROOT / "mcpcenter" / "settings.py").read_text())) - {"DEMO"}
    assert set(re.findall(r"^\| `([A-Z_]+)`", (ROOT / "docs" / "running.md").read_text(), re.MULTILINE)) == settings
