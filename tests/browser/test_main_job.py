"""The center does its main job from end to end, with nothing but real parts."""

import shlex

from playwright.sync_api import expect

from tests.browser.steps import add_row, choose_password, open_add_form, open_section, save
from tests.support.hosts import SESSION_VERSION, get_refusal, get_text, get_ticket
from tests.support.member_machine import MemberMachine
from tests.support.programs import require_node_program, require_sandbox
from tests.support.waiting import wait_until

READ_ONLY_TOOLS = {
    *("read_file", "read_text_file", "read_media_file", "read_multiple_files", "list_directory", "directory_tree"),
    *("list_directory_with_sizes", "search_files", "get_file_info", "list_allowed_directories"),
}


def add_role(page, name, grade, approves=False):
    open_add_form(page, "Roles")
    page.fill("#id_name", name)
    add_row(page, "grants")
    page.select_option("#id_grants-0-server", label="files")
    page.select_option("#id_grants-0-up_to", grade)
    if approves:
        add_row(page, "approves")
        page.select_option("#id_approves-0-server", label="files")
    save(page)


def invite(page, new_page, name, role):
    """Add a user with this role, and return their page once they have chosen a password."""
    open_add_form(page, "Users")
    page.fill("#id_username", name)
    add_row(page, "memberships")
    page.select_option("#id_memberships-0-role", label=role)
    save(page, "_continue")
    expect(page.locator(".mc-facts")).to_contain_text("files_read_file")
    page.get_by_role("button", name="Go ahead").click()
    page.get_by_role("button", name="Make a sign-in link").click()
    return choose_password(new_page(page.inner_text("#once")))


def make_token(page):
    open_section(page, "Connect")
    page.get_by_role("link", name="Make a token").click()
    save(page)
    return page.inner_text("#once")


def test_register_grade_grant_connect_call_approve_audit(installed, new_page, tmp_path):
    folder = tmp_path / "files"
    project = tmp_path / "project"
    require_sandbox()
    folder.mkdir()
    folder.chmod(0o777)
    command = shlex.join([require_node_program("mcp-server-filesystem"), str(folder)])
    admin = choose_password(new_page(installed.serve().line().split()[-1]))

    admin.get_by_role("link", name="Register a server").click()
    admin.fill("#id_slug", "files")
    admin.fill("#id_command", command)
    admin.fill("#id_folders", str(folder))
    save(admin)
    expect(admin.get_by_label("write_file")).to_have_value("high")
    admin.get_by_role("button", name="Save these grades").click()
    add_role(admin, "developer", "low")
    add_role(admin, "ops", "high", approves=True)
    dev, ops1, ops2 = (
        invite(admin, new_page, *who) for who in (("dev", "developer"), ("ops1", "ops"), ("ops2", "ops"))
    )

    token = make_token(dev)
    open_section(dev, "Connect")
    with dev.expect_navigation():
        dev.select_option("[name=role]", "developer")
    with dev.expect_download() as download:
        dev.get_by_role("link", name="Download").click()
    download.value.save_as(project / ".mcp.json")
    assert "/roles/developer/mcp (HTTP) - ✔ Connected" in MemberMachine(project, installed.url, token).list_mcp_servers(
        "claude-code"
    )
    api = installed.api("admin")
    wait_until(
        lambda: [row for row in api.get("/tokens/").json()["results"] if row["member"] == "dev" and row["last_used_at"]]
    )

    note = {"path": str(folder / "note.txt"), "content": "已批准"}
    developer = installed.host(token=token, path="/roles/developer/mcp")
    assert set(developer.names()) == {f"files_{name}" for name in READ_ONLY_TOOLS} | {"center_continue"}
    assert get_refusal(developer.call("files_write_file", **note)) == "not_granted"

    operator = installed.host(token=make_token(ops1), protocol_version=SESSION_VERSION)
    ticket = get_ticket(operator.call("files_write_file", **note))
    assert list(folder.iterdir()) == []
    open_section(ops2, "Approvals")
    ops2.get_by_role("link", name="files_write_file").click()
    expect(ops2.locator(".mc-arguments")).to_contain_text("已批准")
    ops2.get_by_role("button", name="Approve").click()
    expect(ops2.get_by_text("approved, not run yet")).to_be_visible()
    assert "Successfully wrote" in get_text(operator.resume(ticket))
    assert (folder / "note.txt").read_text() == "已批准"
    (folder / "note.txt").unlink()
    assert "Successfully wrote" in get_text(operator.resume(ticket))
    assert list(folder.iterdir()) == []

    open_section(admin, "Calls")
    expect(admin.locator("#result_list .field-result")).to_have_text(["ok", "held", "refused"])
    expect(admin.locator("#result_list .field-actor")).to_have_text(["ops1", "ops1", "dev"])
    admin.locator("#result_list tbody a").first.click()
    expect(admin.locator(".mc-facts")).to_contain_text("Approversops2")
    for kind in ("server.added", "tool.reviewed", "grant.added", "token.added", "user.signed_in", "approval.reviewed"):
        admin.goto(f"{installed.url}/audit/event/?q={kind}")
        expect(admin.locator("#result_list .field-kind").first).to_have_text(kind)
    assert "intact" in installed.output("verify_audit")
