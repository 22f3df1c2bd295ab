"""An empty list offers the next step that fits its reader."""

import pytest

from tests.support.center import make_browser

CATALOGUE_BUTTON = '<a class="mc-button" href="/catalogue/">'


@pytest.mark.parametrize(("user", "is_offered"), [("dev", True), ("admin", False)])
def test_only_members_are_sent_to_the_catalogue(center, user, is_offered):
    page = make_browser(user).get("/mcpcenter/approval/").text
    assert "None yet." in page
    assert (CATALOGUE_BUTTON in page) is is_offered
