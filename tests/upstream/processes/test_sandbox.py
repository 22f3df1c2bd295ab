"""Checks what a server's process can and cannot reach from its sandbox."""

import json

import pytest
from django.conf import settings

from mcpcenter.queries.messages.server_errors import format_failure
from tests.servers.misbehaving import MISBEHAVING_SERVER
from tests.support.hosts import get_text


@pytest.fixture
def folders(tmp_path):
    for name in ("writable", "readable", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(0o777)
        (tmp_path / name / "planted").write_text(name)
        (tmp_path / name / "planted").chmod(0o666)
    return tmp_path


def test_a_process_reaches_only_its_named_folders(center, folders):
    center.add(
        "boxed",
        command=MISBEHAVING_SERVER,
        folders=[str(folders / "writable")],
        read_folders=[str(folders / "readable")],
    )
    host = center.host("dev")

    def can(verb, path):
        return not host.call(f"boxed_{verb}", path=str(path)).is_error

    planted = [folders / name / "planted" for name in ("writable", "readable", "other")]
    assert [can("read", file) for file in planted] == [True, True, False]
    assert [can("write", file) for file in planted] == [True, False, False]
    assert not can("write", "/planted") and not can("write", MISBEHAVING_SERVER[1] + ".planted")
    assert can("write", "/tmp/scratch") and can("write", "~/own")


def test_the_data_directory_stays_hidden_even_inside_a_named_folder(center):
    planted = settings.DATA_DIR / "planted"
    planted.write_text("planted")
    for path in (planted, settings.DATA_DIR):
        path.chmod(0o755)
    center.add(
        "boxed",
        command=[*MISBEHAVING_SERVER, str(planted)],
        read_folders=[str(settings.DATA_DIR.parent), str(settings.DATA_DIR)],
    )
    assert "FileNotFoundError" in get_text(center.host("dev").call("boxed_read", path=str(planted)))
    center.add("free", command=MISBEHAVING_SERVER, sandbox=False)
    assert center.host("dev").text("free_read", path=str(planted)) == "planted"


def test_a_process_is_not_root_sees_no_other_and_has_a_memory_limit(center):
    center.add("boxed", command=MISBEHAVING_SERVER, memory_mib=256)
    host = center.host("dev")
    seen = json.loads(host.text("boxed_whoami"))
    assert seen["uid"] != 0 and len(seen["processes"]) <= 2
    assert "CapEff:\t0000000000000000" in host.text("boxed_read", path="/proc/self/status")
    assert not host.call("boxed_allocate", mib=64).is_error
    assert "MemoryError" in get_text(host.call("boxed_allocate", mib=512))


def test_without_a_sandbox_it_does_not_start_until_an_administrator_says_so(center, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    marks_its_start = ["/bin/sh", "-c", f': > {tmp_path}/started; exec "$@"', "sh", *MISBEHAVING_SERVER]
    [health] = center.apply({"servers": {"boxed": {"command": marks_its_start}}})
    assert "`sandbox: false`" in format_failure(health.cause, health.detail) and not (tmp_path / "started").exists()
    center.add("boxed", command=marks_its_start, sandbox=False)
    assert (tmp_path / "started").exists()
