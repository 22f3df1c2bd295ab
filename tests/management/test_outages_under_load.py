"""Under load and a fault: nothing runs unrecorded or twice, revoking works, and service returns by itself."""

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


class Trial:
    def __init__(self, installed, shop):
        self.installed, self.shop = installed, shop
        installed.env["MCPCENTER_LEASE_SECONDS"] = "2"

    def begin(self, **server):
        self.installed.apply(self.shop.policy(**server))
        self.serving, self.admin = self.installed.serve(worker=True), self.installed.api("admin")
        self.token, self.victim = self.installed.token("dev"), self.installed.token("ops1")
        self.load = self.installed.clients.enter_context(Load(self.installed, [self.token] * 6))
        self.load.wait_for_successes()

    def revoking_works(self):
        self.admin.post(f"/tokens/{self.admin.get('/tokens/').json()['results'][0]['id']}/revoke/").raise_for_status()
        assert self.installed.post(self.victim, "tools/list").status_code == 401

    def end(self):
        self.load.wait_for_successes()
        self.load.__exit__()
        assert_calls_recorded_once(self.installed, self.shop, self.admin)

    def background_work_goes_on(self):
        calls = self._figured()
        wait_until(lambda: self._figured() > calls, 60)

    def _figured(self):
        asking = "print(sum(Session.objects.values_list('calls', flat=True)))"
        return int(self.installed.output("shell", "-v0", "-c", f"from mcpcenter.models import Session; {asking}"))


@pytest.fixture
def trial(installed, shop):
    return Trial(installed, shop)


def test_serve_is_killed_a_hundred_times(trial, installed):
    trial.begin()
    pick = random.Random(9)
    for number in range(100):
        time.sleep(pick.uniform(0, 0.6))
        trial.serving.process.kill()
        if number % 10 == 0:  # And once more while it starts.
            with subprocess.Popen(
                [*installed.program, "serve", "--port", str(installed.port)], env=installed.env
            ) as early:
                time.sleep(pick.uniform(0.2, 1.5))
                early.kill()
        trial.serving = installed.serve(worker=True)
    trial.revoking_works()
    trial.end()


def test_postgresql_is_restarted(trial, installed):
    postgres = installed.parts.enter_context(services.Postgres())
    installed.env["MCPCENTER_DATABASE_URL"] = postgres.url
    trial.begin()
    postgres.stop()
    wait_until(lambda: "no call runs unrecorded" in "".join(trial.load.failures), 40)
    postgres.start()
    trial.load.wait_for_successes()
    trial.revoking_works()
    trial.background_work_goes_on()
    trial.end()


def test_the_broker_is_down(trial, installed):
    broker = installed.parts.enter_context(services.redis())
    installed.env["MCPCENTER_BROKER_URL"] = f"redis://127.0.0.1:{broker.port}"
    trial.begin()
    trial.background_work_goes_on()
    broker.stop()
    trial.load.wait_for_successes(500)
    trial.revoking_works()
    broker.start()
    trial.background_work_goes_on()
    trial.end()
    assert trial.load.failures == []


def test_celery_is_dead(trial):
    trial.begin()
    worker = trial.serving.worker()
    worker.kill()
    trial.revoking_works()
    trial.background_work_goes_on()
    trial.end()
    assert trial.load.failures == []


def test_the_disk_is_full(trial, installed):
    require_sandbox()
    installed.data.mkdir(exist_ok=True)
    mounting = f"mount -t tmpfs -o size=200m disk {installed.data} && echo && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    disk = installed.parts.enter_context(subprocess.Popen(["unshare", "-Urm", "sh", "-c", mounting], **pipes))
    assert disk.stdout.readline()
    installed.program[:0] = ["nsenter", "-t", str(disk.pid), "-U", "-m", "--preserve-credentials"]
    installed.env["MCPCENTER_DATABASE_URL"] = ""
    trial.begin()
    filler = Path(f"/proc/{disk.pid}/root{installed.data}/filler")
    with suppress(OSError), filler.open("wb") as file:
        file.writelines([bytes(1 << 20)] * 200)
    wait_until(lambda: "no call runs unrecorded" in "".join(trial.load.failures))
    wait_until(lambda: not filler.with_name("reserve").exists())
    trial.revoking_works()
    filler.unlink()
    trial.end()


def test_the_clock_is_set_back(trial, installed, tmp_path):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None) or pytest.skip("no libfaketime")
    # libfaketime breaks `time.sleep`, by which the broker in a folder is polled.
    installed.env["MCPCENTER_BROKER_URL"] = f"redis://127.0.0.1:{installed.parts.enter_context(services.redis()).port}"
    (offset := tmp_path / "offset").write_text("+0")
    installed.env |= {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_CACHE_DURATION": "1",
    }
    installed.env |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0"}
    trial.begin(limits=[{"calls": 30, "per": "second"}])
    trial.background_work_goes_on()
    offset.write_text("-3h")
    wait_until(
        lambda: (
            (times := [row["at"] for row in fetch_events(trial.admin, "call.started")]) != sorted(times, reverse=True)
        )
    )
    trial.load.wait_for_successes(100)
    trial.revoking_works()
    trial.background_work_goes_on()
    trial.end()


@pytest.mark.parametrize("who", ["strangers", "a member"])
def test_a_flood_of_refusals(trial, installed, who):
    trial.begin()
    tokens = [generate_token() for _ in range(8)] if who == "strangers" else [installed.token("outsider")] * 8
    trial.victim = installed.token("ops1")
    with Load(installed, tokens, pause=0) as flood:
        wait_until(lambda: len(flood.failures) > 3000, 60)
        trial.revoking_works()
        trial.load.wait_for_successes()
    trial.end()
    assert (flood.succeeded, trial.load.failures) == (0, [])
    assert len(fetch_events(trial.admin, "token.refused") + fetch_events(trial.admin, "call.refused")) < 200
