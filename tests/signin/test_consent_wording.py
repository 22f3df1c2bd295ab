"""The pages on which a member lets a program in say what it can then do."""

from tests.signin.test_oauth import OAuthFlow
from tests.support.center import make_browser


def test_both_pages_say_that_tools_which_change_data_can_be_called(center):
    for url in (OAuthFlow(center).url(), f"/connect/client/?challenge={'0' * 64}&port=4321&machine=laptop"):
        page = make_browser("dev").get(url).text
        assert "change anything" not in page
        assert "including those that change or delete data" in page
