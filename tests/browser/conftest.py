import pytest
from playwright.sync_api import sync_playwright

from tests.parts.programs import system_program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def new_page():
    """Each page is another person's browser. None may hit a script error or load from another site."""
    chromium, troubles = system_program("chromium", "chromium-browser", "google-chrome"), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)

        def open_page(url, **options):
            page = browser.new_context(**options).new_page()
            page.on("pageerror", troubles.append)
            page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1") or troubles.append(sent.url))
            page.goto(url)
            return page

        yield open_page
        browser.close()
    assert troubles == []
