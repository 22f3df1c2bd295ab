"""The server form shows which values count as credentials while they are typed."""

from playwright.sync_api import expect

from mcpcenter.models import Server


def test_the_server_form_shows_verdicts_as_they_are_typed_and_keeps_the_corrections(center, page_of):
    page = page_of("admin", "/mcpcenter/server/add/")
    page.locator("#id_slug").fill("notes")
    page.locator("#id_command").fill("none")
    page.locator("#id_local").check()
    page.locator("#id_env").fill("DOOR: sesame\nLEXER_TOKEN: comma\nDB: Server=db;Password=hunter2")
    page.get_by_label("env.DOOR: Treat as a secret").check()
    page.get_by_label("env.LEXER_TOKEN: Treat as a setting").check()
    expect(page.locator("#verdicts")).not_to_contain_text("hunter2")
    for revision in range(2):
        page.locator("#id_title").fill(f"Notes {revision}")
        with page.expect_navigation():
            page.locator("[name=_save]").click()
        expect(page.get_by_label("env.LEXER_TOKEN: Treat as a setting")).to_be_checked()
        server = Server.objects.get(slug="notes")
        assert (server.revision, server.treat_as) == (revision, {"env.DOOR": "secret", "env.LEXER_TOKEN": "setting"})
        assert server.env == {
            "DOOR": "${secret:notes-door}",
            "LEXER_TOKEN": "comma",
            "DB": "Server=db;Password=${secret:notes-password|ado}",
        }
