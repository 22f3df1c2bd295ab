"""Makes stored/VERSION.tar.gz for a release that changes what is stored: python -m tests.support.make_sample"""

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
AGEING = """
from datetime import UTC, datetime
from audit.retention import archive_before
from mcpcenter.models import Approval, Ticket, Token
archive_before(datetime.now(UTC), below=20)
far = datetime(2200, 1, 1, tzinfo=UTC)
Token.objects.update(expires_at=far), Ticket.objects.update(due_at=far), Approval.objects.update(decide_by=far)
"""


def make(installed, shop, address):
    installed.output("secret", "address", stdin=address)
    installed.apply(shop.policy(url="http://${secret:address}/mcp", headers={"X-Key": KEY}))
    serving, known = installed.serve(), {"token": installed.token("ops1")}
    with installed.clients:
        host = installed.host(token=known["token"])
        host.text("shop_echo", text="你好")
        known["ticket"] = get_ticket(host.call("shop_refund", order="退款", amount=1))
    installed.output("rotate_keys")
    serving.stop()
    installed.output("shell", "-c", AGEING)
    (installed.data / "known.json").write_text(json.dumps(known | {"policy": installed.output("export")}))
    FOLDER.mkdir(exist_ok=True)
    with tarfile.open(FOLDER / f"{VERSION}.tar.gz", "w:gz") as packed:
        for name in ("center.sqlite3", "master.key", "checkpoints.jsonl", "archive", "known.json"):
            packed.add(installed.data / name, name)


if __name__ == "__main__":
    with (
        TemporaryDirectory() as folder,
        start_blocking_portal() as portal,
        AsgiServer((shop := Shop()).http_app) as served,
    ):
        shop.url = served.url
        with Installation(Path(folder, "data"), portal) as installed:
            make(installed, shop, f"127.0.0.1:{served.port}")
