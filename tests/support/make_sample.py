"""This script writes stored/VERSION.tar.gz, a sample of an installation that every later version must open.

Run `python -m tests.support.make_sample` before a release that changes what is stored.
"""

import json
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from anyio.from_thread import start_blocking_portal

from mcpcenter.version import VERSION
from tests.servers.shop import Shop
from tests.support.asgi_server import AsgiServer
from tests.support.hosts import get_ticket
from tests.support.installation import Installation

FOLDER = Path(__file__).with_name("stored")
KEY = "Stored-secret-1"
ARCHIVE_AND_EXTEND_DEADLINES = """
from datetime import UTC, datetime
from audit.retention import archive_before
from mcpcenter.models import Approval, Ticket, Token
archive_before(datetime.now(UTC), below=20)
far = datetime(2200, 1, 1, tzinfo=UTC)
Token.objects.update(expires_at=far)
Ticket.objects.update(due_at=far)
Approval.objects.update(decide_by=far)
"""


def write_sample(installed, shop, address):
    """Give the installation a secret, a call, a pending approval, rotated keys and an archive, and pack it."""
    installed.output("secret", "address", stdin=address)
    installed.apply(shop.policy(url="http://${secret:address}/mcp", headers={"X-Key": KEY}))
    serving = installed.serve()
    notes = {"token": installed.token("ops1")}
    with installed.clients:
        host = installed.host(token=notes["token"])
        host.text("shop_echo", text="你好")
        notes["ticket"] = get_ticket(host.call("shop_refund", order="退款", amount=1))
    installed.output("rotate_keys")
    serving.stop()
    installed.output("shell", "-c", ARCHIVE_AND_EXTEND_DEADLINES)
    (installed.data / "known.json").write_text(json.dumps(notes | {"policy": installed.output("export")}))
    FOLDER.mkdir(exist_ok=True)
    with tarfile.open(FOLDER / f"{VERSION}.tar.gz", "w:gz") as packed:
        for name in ("center.sqlite3", "master.key", "checkpoints.jsonl", "archive", "known.json"):
            packed.add(installed.data / name, name)


if __name__ == "__main__":
    shop = Shop()
    with (
        TemporaryDirectory() as folder,
        start_blocking_portal() as portal,
        AsgiServer(shop.http_app) as served,
    ):
        shop.url = served.url
        with Installation(Path(folder, "data"), portal) as installed:
            write_sample(installed, shop, f"127.0.0.1:{served.port}")
