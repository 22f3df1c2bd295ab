"""A backup restores completely, and revives nothing that was used or revoked since."""

import re
import shutil
from pathlib import Path

from tests.support.hosts import get_refusal, get_text, get_ticket
from tests.support.load import Load


def test_a_backup_made_under_load_revives_nothing_and_keeps_what_it_replaces(installed, shop, tmp_path):
    installed.apply(shop.policy(headers={"X-Key": "Kept-secret-1"}))
    serving = installed.serve()
    token = installed.token("ops1")
    file = str(tmp_path / "备份.tar.gz")
    host = installed.host(token=token)
    ticket = get_ticket(host.call("shop_refund", order="1", amount=1))
    installed.approve(ticket, "ops2")
    with Load(installed, [token] * 2) as load:
        assert "master.key: keep that apart" in installed.output("backup", file)
    assert load.failures == [] and get_text(host.resume(ticket)) == "refund done"
    assert "Stop `serve`" in installed.run("restore", file, "--replace").stderr
    serving.stop()

    assert "--replace" in installed.run("restore", file).stderr
    (tmp_path / "cut").write_bytes(Path(file).read_bytes()[:-4])
    assert "damaged" in installed.run("restore", tmp_path / "cut", "--replace").stderr
    replaced = re.search(r"kept in (.+)\.", installed.output("restore", file, "--replace"))[1]
    installed.serve()
    assert "restored from a backup" in installed.post(token, "tools/list").text
    installed.output("confirm_restore")
    assert get_refusal(host.resume(ticket)) == "withdrawn" and len(shop.ran("refund")) == 1
    assert host.text("shop_echo", text="x") and shop.headers[-1]["x-key"] == "Kept-secret-1"
    assert installed.api("admin").get("/events/?kind=controls.restored").json()["results"][0]["file"] == "备份.tar.gz"
    assert "intact" in installed.output("verify_audit")

    installed.env |= {"MCPCENTER_DATA_DIR": replaced, "MCPCENTER_DATABASE_URL": ""}
    installed.env["MCPCENTER_SECRET_KEY"] = (installed.data / "master.key").read_text()
    assert "intact" in installed.output("verify_audit")


def test_a_backup_opens_on_a_new_machine_only_with_its_key_and_over_a_damaged_database(installed, portal, tmp_path):
    installed.apply({"users": {"kept": {}}})
    file = str(tmp_path / "backup")
    installed.output("backup", file)
    new = tmp_path / "new"
    new.mkdir()
    installed.env |= {"MCPCENTER_DATA_DIR": str(new), "MCPCENTER_DATABASE_URL": ""}
    assert "master key is missing" in installed.run("restore", file).stderr and not (new / "master.key").exists()
    shutil.copy(installed.data / "master.key", new)
    (new / "center.sqlite3").write_bytes(b"damaged" * 1000)
    installed.output("restore", file, "--replace")
    assert "kept" in installed.output("export")
