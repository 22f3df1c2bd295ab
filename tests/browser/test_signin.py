"""A newcomer signs in at a provider in a browser, and the API's documentation loads."""

from playwright.sync_api import expect

from tests.browser.steps import build_consent_query, open_add_form, save


def test_a_host_sends_a_newcomer_through_the_provider_to_the_consent_page(center, provider, page_of, new_page):
    admin = page_of("admin")
    open_add_form(admin, "Sign-in providers")
    typed = {
        "name": "corp",
        "url": provider.url,
        "client_id": "c",
        "client_secret": "the-Client-secret",
        "groups": "eng: developer",
    }
    for field, value in typed.items():
        admin.fill(f"#id_{field}", value)
    admin.locator("#id_groups_invite").check()
    save(admin)
    expect(admin.get_by_text(f"{center.url}/accounts/oidc/corp/login/callback/")).to_be_visible()

    provider.set_claims("u1", preferred_username="李雷", groups=["eng"])
    callback = center.url + "/healthz"
    page = new_page(f"{center.url}/oauth/authorize/?{build_consent_query(center, callback)}")
    page.get_by_role("button", name="Continue with corp").click()
    page.fill("[name=sub]", "u1")
    page.get_by_role("button", name="Authorize").click()
    expect(page.get_by_text("Let Cursor call tools as 李雷?")).to_be_visible()
    page.select_option("[name=role]", "developer")
    page.get_by_role("button", name="Allow").click()
    page.wait_for_url(f"{callback}?code=*")


def test_the_api_docs_load_under_the_content_security_policy(page_of):
    expect(page_of("admin", "/api/v1/docs/").get_by_text("/api/v1/providers/").first).to_be_visible()
