"""These tests check that a server that takes a deleted one's name starts with no statistics, and has a new id."""

from unittest.mock import patch

from mcpcenter.actions.audit_log import call_statistics, rollups
from mcpcenter.models.rollups import DAY_SECONDS
from mcpcenter.queries.audit_log import call_stats
from tests.queries.servers.test_reused_names import replace_server
from tests.support.center import list_events
from tests.support.released_samples import unpack_released_sample
from tests.support.waiting import wait_until


def wait_for_finished_calls(count):
    wait_until(lambda: len(list_events("call.finished")) == count)


def test_the_statistics_leave_out_the_old_servers_counted_uncounted_and_running_calls(center, shop):
    host = center.host("dev")
    host.text("shop_get_env")
    wait_for_finished_calls(1)
    rollups.roll_up_new_events()
    host.text("shop_get_env")
    running = host.start("shop_get_when_open")
    wait_until(lambda: shop.ran("get_when_open"))
    replace_server(center, shop)
    shop.gate_is_open = True
    running.result()
    host.text("shop_echo", text="new")
    wait_for_finished_calls(4)
    rollups.roll_up_new_events()
    assert {
        tool: stats.rated_calls for tool, stats in call_stats.sum_stats_by_tool(DAY_SECONDS, 2, "shop").items()
    } == {"echo": 1}
    assert (
        call_stats.load_series(DAY_SECONDS, 2, "shop").total.rated_calls,
        call_stats.load_series(DAY_SECONDS, 2).total.rated_calls,
    ) == (1, 4)


def test_a_sweep_that_overlaps_the_replacement_does_not_bring_the_old_statistics_back(center, shop):
    center.host("dev").text("shop_get_env")
    wait_for_finished_calls(1)
    build_call_stats = call_statistics.build_call_stats

    def replace_meanwhile(*arguments):
        replace_server(center, shop)
        return build_call_stats(*arguments)

    with patch.object(call_statistics, "build_call_stats", replace_meanwhile):
        rollups.roll_up_new_events()
    assert call_stats.load_series(DAY_SECONDS, 2, "shop").total.rated_calls == 0


def test_an_upgrade_that_alters_a_table_does_not_free_the_ids_of_its_deleted_rows(installed):
    with unpack_released_sample(installed) as database:
        database.execute("INSERT INTO sqlite_sequence VALUES ('mcpcenter_provider', 7)")
        database.execute("DELETE FROM sqlite_sequence WHERE name = 'mcpcenter_provider' AND seq < 7")
    installed.apply({"providers": {"corp": {"url": "http://127.0.0.1:1", "client_id": "c", "client_secret": "s"}}})
    code = "from mcpcenter.models import Provider; print('id', Provider.objects.get().pk)"
    assert "id 8" in installed.output("shell", "-c", code)
