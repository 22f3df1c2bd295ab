"""During an outage under load, no call runs unrecorded or twice, revoking works, and service returns by itself."""

import random
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from mcpcenter.policy.masks.masker import generate_token
from tests.support import services
from tests.support.load import Load, assert_calls_recorded_once, fetch_events
from tests.support.programs import require_sandbox
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long


class LoadedCenter:
    """This is a center under steady load, with the checks to make during and after an outage."""

    def __init__(self, installed, shop):
        self.installed = installed
        self.shop = shop
        installed.env["MCPCENTER_LEASE_SECONDS"] = "2"

    def begin(self, **server):
        self.installed.apply(self.shop.policy(**server))
        self.serving = self.installed.serve(worker=True)
        self.admin = self.installed.api("admin")
        self.token = self.installed.token("dev")
        self.token_to_revoke = self.installed.token("ops1")
        self.load = self.installed.clients.enter_context(Load(self.installed, [self.token] * 6))
        self.load.wait_for_successes()

    def assert_revoking_works(self):
        self.admin.post(f"/tokens/{self.admin.get('/tokens/').json()['results'][0]['id']}/revoke/").raise_for_status()
        assert self.installed.post(self.token_to_revoke, "tools/list").status_code == 401

    def end(self):
        self.load.wait_for_successes()
        self.load.__exit__()
        assert_calls_recorded_once(self.installed, self.shop, self.admin)

    def wait_for_background_work(self):
        calls = self._count_rolled_up_calls()
        wait_until(lambda: self._count_rolled_up_calls() > calls, 60)

    def _count_rolled_up_calls(self):
        script = "print(sum(Session.objects.values_list('calls', flat=True)))"
        return int(self.installed.output("shell", "-v0", "-c", f"from mcpcenter.models import Session; {script}"))


@pytest.fixture
def loaded(installed, shop):
    return LoadedCenter(installed, shop)


def test_serve_is_killed_a_hundred_times(loaded, installed):
    loaded.begin()
    seeded = random.Random(9)
    for number in range(100):
        time.sleep(seeded.uniform(0, 0.6))
        loaded.serving.process.kill()
        if number % 10 == 0:  # And once more while it starts.
            with subprocess.Popen(
                [*installed.program, "serve", "--port", str(installed.port)], env=installed.env
            ) as early:
                time.sleep(seeded.uniform(0.2, 1.5))
                early.kill()
        loaded.serving = installed.serve(worker=True)
    loaded.assert_revoking_works()
    loaded.end()


def test_postgresql_is_restarted(loaded, installed):
    postgres = installed.resources.enter_context(services.Postgres())
    installed.env["MCPCENTER_DATABASE_URL"] = postgres.url
    loaded.begin()
    postgres.stop()
    wait_until(lambda: "no call runs unrecorded" in "".join(loaded.load.failures), 40)
    postgres.start()
    loaded.load.wait_for_successes()
    loaded.assert_revoking_works()
    loaded.wait_for_background_work()
    loaded.end()


def test_the_broker_is_down(loaded, installed):
    broker = installed.resources.enter_context(services.redis())
    installed.env["MCPCENTER_BROKER_URL"] = f"redis://127.0.0.1:{broker.port}"
    loaded.begin()
    loaded.wait_for_background_work()
    broker.stop()
    loaded.load.wait_for_successes(500)
    loaded.assert_revoking_works()
    broker.start()
    loaded.wait_for_background_work()
    loaded.end()
    assert loaded.load.failures == []


def test_the_worker_is_killed(loaded):
    loaded.begin()
    worker = loaded.serving.worker()
    worker.kill()
    loaded.assert_revoking_works()
    loaded.wait_for_background_work()
    loaded.end()
    assert loaded.load.failures == []


def test_the_disk_is_full(loaded, installed):
    require_sandbox()
    installed.data.mkdir(exist_ok=True)
    mount_script = f"mount -t tmpfs -o size=200m disk {installed.data} && echo && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    disk = installed.resources.enter_context(subprocess.Popen(["unshare", "-Urm", "sh", "-c", mount_script], **pipes))
    assert disk.stdout.readline()
    installed.program[:0] = ["nsenter", "-t", str(disk.pid), "-U", "-m", "--preserve-credentials"]
    installed.env["MCPCENTER_DATABASE_URL"] = ""
    loaded.begin()
    filler = Path(f"/proc/{disk.pid}/root{installed.data}/filler")
    with suppress(OSError), filler.open("wb") as file:
        file.writelines([bytes(1 << 20)] * 200)
    wait_until(lambda: "no call runs unrecorded" in "".join(loaded.load.failures))
    wait_until(lambda: not filler.with_name("reserve").exists())
    loaded.assert_revoking_works()
    filler.unlink()
    loaded.end()


def test_the_clock_is_set_back(loaded, installed, tmp_path):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None) or pytest.skip("no libfaketime")
    # libfaketime breaks `time.sleep`, by which the broker in a folder is polled.
    installed.env["MCPCENTER_BROKER_URL"] = (
        f"redis://127.0.0.1:{installed.resources.enter_context(services.redis()).port}"
    )
    offset = tmp_path / "offset"
    offset.write_text("+0")
    installed.env |= {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_CACHE_DURATION": "1",
    }
    installed.env |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0"}
    loaded.begin(limits=[{"calls": 30, "per": "second"}])
    loaded.wait_for_background_work()
    offset.write_text("-3h")

    def has_events_out_of_time_order():
        times = [event["at"] for event in fetch_events(loaded.admin, "call.started")]
        return times != sorted(times, reverse=True)

    wait_until(has_events_out_of_time_order)
    loaded.load.wait_for_successes(100)
    loaded.assert_revoking_works()
    loaded.wait_for_background_work()
    loaded.end()


@pytest.mark.parametrize("who", ["strangers", "a member"])
def test_a_flood_of_refusals(loaded, installed, who):
    loaded.begin()
    tokens = [generate_token() for _ in range(8)] if who == "strangers" else [installed.token("outsider")] * 8
    loaded.token_to_revoke = installed.token("ops1")
    with Load(installed, tokens, pause=0) as flood:
        wait_until(lambda: len(flood.failures) > 3000, 60)
        loaded.assert_revoking_works()
        loaded.load.wait_for_successes()
    loaded.end()
    assert (flood.succeeded, loaded.load.failures) == (0, [])
    assert len(fetch_events(loaded.admin, "token.refused") + fetch_events(loaded.admin, "call.refused")) < 200
