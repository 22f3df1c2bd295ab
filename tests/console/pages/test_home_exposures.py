"""The home page lists the credentials that need rotating."""

from mcpcenter.models import Exposure, User
from tests.support.center import apply_policy, make_browser


def test_the_overview_counts_what_it_does_not_list_and_tells_a_member_of_their_own(database):
    apply_policy({"users": {"admin": {"admin": True}, "dev": {}, "other": {}}})
    for number in range(12):
        Exposure.objects.create(server_name="shop", place=f"env.KEY_{number}")
    Exposure.objects.create(secret_name="mine", member_id=User.objects.get(username="dev").pk, member_name="dev")
    assert "More credentials to rotate: 3" in make_browser("admin").get("/").text
    own = make_browser("dev").get("/").text
    assert "own value for mine" in own and "env.KEY" not in own
    assert "own value for mine" not in make_browser("other").get("/").text
