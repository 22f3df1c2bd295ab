"""These tests check that exposed names are readable, valid in every host, and unique."""

import re

from hypothesis import given
from hypothesis import strategies as st

from mcpcenter.policy.tools.names_for_hosts import build_exposed_name


def test_an_ordinary_name_stays_readable():
    assert build_exposed_name("my-orders", "api.verifyOrder", set()) == "my_orders_api_verify_order"


@given(st.lists(st.text(min_size=1, max_size=80) | st.sampled_from(["a.b", "a:b", "a_b", "aB"]), unique=True))
def test_names_fit_every_host_and_never_collide(names):
    taken = set()
    for name in names:
        exposed = build_exposed_name("orders", name, taken)
        taken.add(exposed)
        assert re.fullmatch(r"orders_[a-z0-9_]{1,33}", exposed)
    assert len(taken) == len(names)
