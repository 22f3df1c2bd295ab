"""`serve` refuses a wrong setting when it starts, and lets calls finish when it stops."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.support.programs import ROOT
from tests.support.services import is_listening
from tests.support.waiting import wait_until


def test_a_stop_signal_lets_a_running_call_finish_and_ends_one_that_does_not(installed, shop, stack):
    installed.env["MCPCENTER_STOP_SECONDS"] = "30"
    installed.apply(shop.policy())
    serving = installed.serve()
    threads = stack.enter_context(ThreadPoolExecutor())
    call = partial(threads.submit, installed.post, installed.token("dev"), "tools/call", {"name": "shop_get_when_open"})
    finishing = call()
    wait_until(lambda: shop.calls)
    serving.process.terminate()
    wait_until(lambda: not is_listening(installed.port))
    shop.gate_is_open = True
    assert "get_when_open done" in finishing.result().text and serving.process.wait(30) == 0

    installed.env["MCPCENTER_STOP_SECONDS"] = "0.5"
    serving = installed.serve()
    shop.gate_is_open = False
    call()
    wait_until(lambda: len(shop.calls) == 2)
    assert serving.stop() == 0
    installed.serve()
    assert [call["outcome"] for call in installed.api("admin").get("/calls/").json()["results"]] == ["unknown", "ok"]


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("WAIT_SECONDS", "20s", "a number"),
        ("LEASE_SECONDS", "nan", "a number"),
        ("TIME_ZONE", "Beijing", "Asia/Shanghai"),
        ("PUBLIC_URL", "mcp.example.com", "https://"),
        ("PUBLIC_URL", "https://example.com/mcp", "no path"),
        ("DATABASE_URL", "mysql://me:hidden@db/x", "postgresql://"),
        ("DATABASE_URL", "postgresql://me:hidden@127.0.0.1:1/x", "refused"),
        ("BROKER_URL", "localhost:6379", "redis://"),
        ("TRUSTED_PROXIES", "nginx", "10.0.0.0/8"),
        ("JSON_LOGS", "maybe", "true or false"),
        ("DATABSE_URL", "x", "Did you mean MCPCENTER_DATABASE_URL"),
    ],
)
def test_a_wrong_setting_stops_the_start_with_its_name_and_remedy(tmp_path, name, value, remedy):
    env = {"MCPCENTER_DATA_DIR": str(tmp_path), f"MCPCENTER_{name}": value}
    command = [sys.executable, ROOT / "manage.py", "serve"]
    stderr = subprocess.run(command, env=env, capture_output=True, text=True).stderr
    assert f"MCPCENTER_{name}" in stderr and remedy in stderr and "hidden" not in stderr and "Traceback" not in stderr
