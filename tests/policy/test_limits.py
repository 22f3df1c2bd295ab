"""These tests pin the stored form of a limit's counter, and when its window counts as open."""

import pytest

from mcpcenter.policy.limits import CountedFor, CounterKey, Limit, WindowUsage, is_window_open


@pytest.mark.parametrize(
    ("each", "seconds", "is_budget", "token_id", "stored"),
    [
        (CountedFor.TOKEN, 60, False, 9, "7:60:3.9"),
        (CountedFor.TOKEN, 60, False, None, "7:60:3.None"),
        (CountedFor.MEMBER, 3600, False, 9, "7:3600:3"),
        (CountedFor.MEMBER, 86_400, True, 9, "7:86400t:3"),
        (CountedFor.ALL, 86_400, True, 9, "7:86400t:"),
    ],
)
def test_a_counter_keeps_its_stored_form(each, seconds, is_budget, token_id, stored):
    counter = Limit(7, None, each, 5, seconds, is_budget).build_counter_key(3, token_id)
    assert counter.encode() == stored
    assert CounterKey.decode(stored) == counter
    assert stored.startswith(CounterKey.format_limit_prefix(7))
    assert (CounterKey.get_budget_marker() in stored) == is_budget


@pytest.mark.parametrize(("window_end", "is_open"), [(1000, False), (1001, True), (1060, True), (5000, False)])
def test_a_window_is_open_unless_it_has_ended_or_the_clock_was_set_back(window_end, is_open):
    counter = CounterKey(7, 60, False, CountedFor.ALL)
    assert is_window_open(counter, WindowUsage(1, window_end), now=1000) == is_open
