"""A member connects their machine with the client, and an administrator imports a host's config."""

import subprocess
from pathlib import Path

from playwright.sync_api import expect

from mcpcenter.models import Server
from tests.browser.steps import open_section
from tests.support.member_machine import MemberMachine


def test_one_command_signs_in_and_connects_a_real_host(center, page_of, tmp_path):
    machine = MemberMachine(tmp_path, center.url)
    page = page_of("dev", "/connect/")
    machine.write("mcpcenter.pyz", center.http().get("/mcpcenter.pyz").content)
    machine.write("~/.claude.json", "{}")
    with subprocess.Popen(machine.client("sync"), env=machine.env, stdout=subprocess.PIPE, text=True) as sync:
        page.goto(sync.stdout.readline().split()[-1])
        page.get_by_role("button", name="Allow").click()
        assert "is updated" in sync.stdout.read()
    expect(page.get_by_text("not connected yet")).to_be_visible()
    assert "Connected" in machine.list_mcp_servers("claude-code")
    expect(page.locator("#live .good")).to_be_visible(timeout=10_000)


def test_pasting_shows_a_preview_and_keeps_the_text_on_an_error(page_of):
    page = page_of("admin")
    text = (Path(__file__).parents[1] / "hosts/samples/16-trae-in-code-fence.md").read_text()
    page.clock.install()
    open_section(page, "Import")
    for typed, words in ((text.replace("},", "}").replace('mcp",', 'mcp"'), "line 8"), (text, "审批中心")):
        page.fill("[name=text]", typed)
        page.get_by_role("button", name="Preview").click()
        expect(page.locator("#outcome")).to_contain_text(words)
        expect(page.locator("[name=text]")).to_have_value(typed)
        page.clock.run_for(1000)
        expect(page.locator("[aria-busy]")).to_have_count(0)
    assert "fake-secret" not in page.content()
    assert not Server.objects.filter(slug="approve").exists()
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_text("Imported.")).to_be_visible()
    assert Server.objects.get(slug="approve").title == "审批中心"
