"""The Chinese catalog is complete, and both browsers and hosts get their member's language."""

import gettext
import io
import os
import shutil
import subprocess
import sys

from tests.support.center import make_browser
from tests.support.hosts import get_text, get_ticket
from tests.support.programs import ROOT, require_program
from tests.support.waiting import wait_until

CATALOG = "mcpcenter/locale/zh_Hans/LC_MESSAGES/django"


def test_every_string_is_translated_and_the_compiled_catalog_is_current(tmp_path):
    require_program("msgfmt")
    for name in ("audit", "mcpcenter", "templates"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "manage.py", tmp_path)
    extract = [sys.executable, "manage.py", "makemessages", "-l", "zh_Hans"]
    subprocess.run(extract, cwd=tmp_path, check=True, env=os.environ | {"DJANGO_SETTINGS_MODULE": "mcpcenter.settings"})
    compiling = ["msgfmt", "--check-format", "--statistics", "-o", "fresh.mo", f"{CATALOG}.po"]
    report = subprocess.run(
        compiling, cwd=tmp_path, check=True, capture_output=True, text=True, env={"PATH": os.environ["PATH"]}
    ).stderr
    assert "fuzzy" not in report and "untranslated" not in report
    fresh, shipped = (
        gettext.GNUTranslations(io.BytesIO(file.read_bytes()))._catalog
        for file in (tmp_path / "fresh.mo", ROOT / f"{CATALOG}.mo")
    )
    assert fresh | {"": ""} == shipped | {"": ""}


def test_a_chinese_browser_gets_chinese(center):
    ticket = get_ticket(center.host("ops1").call("shop_refund", order="a", amount=1))
    page = make_browser("ops2").get(f"/approvals/{ticket}/", headers={"Accept-Language": "zh-CN"})
    assert "ops1 申请调用 shop_refund" in page.text


def test_the_sidebars_switch_is_for_the_members_hosts_too(center):
    center.apply({"roles": {"finder": {"members": ["outsider"], "search": True}}})
    chinese = center.host("outsider")
    english = center.host("dev")
    make_browser("outsider").post("/language/", {"language": "zh-hans"})
    wait_until(lambda: "被拒绝" in get_text(chinese.call("shop_add_note", text="a")))
    assert "was refused" in get_text(english.call("shop_add_note", text="a"))
    assert "没有" in chinese.text("center_find", query="nothing")
