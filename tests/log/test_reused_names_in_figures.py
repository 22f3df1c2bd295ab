"""A server that takes a deleted one's name starts with no figures, and a deleted row's id is never used again."""

from unittest.mock import patch

from mcpcenter.actions import digest
from mcpcenter.models.insight import DAY
from mcpcenter.queries import figures
from tests.log.test_reused_names import replace_server
from tests.parts.center import events
from tests.parts.released import released_data
from tests.parts.waiting import until


def finished(count):
    until(lambda: len(events("call.finished")) == count)


def test_the_figures_leave_out_the_old_servers_counted_uncounted_and_running_calls(center, shop):
    host = center.host("dev")
    host.text("shop_get_env")
    finished(1)
    digest.catch_up()
    host.text("shop_get_env")
    running = host.start("shop_get_when_open")
    until(lambda: shop.ran("get_when_open"))
    replace_server(center, shop)
    shop.gate_is_open = True
    running.result()
    host.text("shop_echo", text="new")
    finished(4)
    digest.catch_up()
    assert {tool: each.judged for tool, each in figures.by_tool(DAY, 2, "shop").items()} == {"echo": 1}
    assert (figures.series(DAY, 2, "shop").whole.judged, figures.series(DAY, 2).whole.judged) == (1, 4)


def test_a_sweep_that_overlaps_the_replacement_does_not_bring_the_old_figures_back(center, shop):
    center.host("dev").text("shop_get_env")
    finished(1)
    of_call = digest.of_call

    def replace_meanwhile(*arguments):
        replace_server(center, shop)
        return of_call(*arguments)

    with patch.object(digest, "of_call", replace_meanwhile):
        digest.catch_up()
    assert figures.series(DAY, 2, "shop").whole.judged == 0


def test_an_upgrade_that_alters_a_table_does_not_free_the_ids_of_its_deleted_rows(installed):
    with released_data(installed) as database:
        database.execute("INSERT INTO sqlite_sequence VALUES ('mcpcenter_provider', 7)")
        database.execute("DELETE FROM sqlite_sequence WHERE name = 'mcpcenter_provider' AND seq < 7")
    installed.apply({"providers": {"corp": {"url": "http://127.0.0.1:1", "client_id": "c", "client_secret": "s"}}})
    shown = "from mcpcenter.models import Provider; print('id', Provider.objects.get().pk)"
    assert "id 8" in installed.output("shell", "-c", shown)
