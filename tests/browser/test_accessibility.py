"""axe finds no serious accessibility violation in the console or on the sign-in pages."""

from urllib.parse import urlsplit

import pytest

from mcpcenter.actions.people.sign_in_links import create_sign_in_link
from mcpcenter.models import User
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.browser.steps import PASSWORD, PHONE, build_consent_query
from tests.support.center import make_browser
from tests.support.programs import require_node_package
from tests.support.routes import create_sample_rows, list_console_pages
from tests.support.totp import make_totp_code

FIND_SERIOUS_VIOLATIONS = """async () => {
    const found = [];
    for (const [theme, options] of [["light", {}], ["dark", {runOnly: ["color-contrast"]}]]) {
        document.documentElement.classList.toggle("dark", theme === "dark");
        document.getAnimations().filter(each => each instanceof CSSTransition).forEach(each => each.finish());
        const {violations} = await axe.run({...options, resultTypes: ["violations"]});
        for (const {id, nodes} of violations.filter(each => ["serious", "critical"].includes(each.impact)))
            found.push(...nodes.map(node => `${id}, ${theme}: ${node.html.slice(0, 240)}`));
    }
    return found;
}"""


@pytest.fixture
def check_page():
    """Provide a function that runs axe on a page. The test fails at its end if any violation was found."""
    axe = (require_node_package("axe-core", 18) / "axe.min.js").read_text()
    found = {}

    def check_page(page):
        page.evaluate(axe)
        found.update(dict.fromkeys(page.evaluate(FIND_SERIOUS_VIOLATIONS), page.url))

    yield check_page
    assert not found, "\n".join(f"{url} {violation}" for violation, url in found.items())


@pytest.mark.long
def test_axe_finds_nothing_serious_on_any_page_light_or_dark(center, page_of, check_page):
    ids = create_sample_rows(center)
    # The API's own page is Swagger's, and the pages that delete differ only in their words.
    urls = [url for url in list_console_pages(make_browser("admin"), ids) if "/delete/" not in url or "/server/" in url]
    visits = {"admin": urls, "ops1": ["/try/?tool=shop_refund", f"/approvals/{ids['approval']}/", "/approvals/"]}
    for user, user_urls in visits.items():
        page = page_of(user)
        for url in user_urls:
            page.goto(center.url + url)
            check_page(page)
    assert len(urls) > 60


def test_axe_finds_nothing_serious_on_the_way_from_a_link_through_a_second_factor_to_consent(
    center, page_of, check_page
):
    def submit(**fields):
        check_page(page)
        for name, value in fields.items():
            page.fill(f"[name={name}]", value)
        with page.expect_navigation():
            page.locator("button.primary").click()

    page = page_of(
        None, urlsplit(create_sign_in_link(User.objects.get(username="dev"), by=COMMAND_ACTOR)).path, **PHONE
    )
    submit(password=PASSWORD, again=PASSWORD)
    page.goto(center.url + "/accounts/totp/activate/")
    submit(password=PASSWORD)
    key = page.inner_text("#key")
    submit(code=make_totp_code(key))

    page = page_of(None, f"/oauth/authorize/?{build_consent_query(center, center.url + '/healthz')}", **PHONE)
    submit(login="dev", password=PASSWORD)
    submit(code="wrong")
    submit(code=make_totp_code(key, later=1))
    submit()
    assert "/healthz?code=" in page.url
