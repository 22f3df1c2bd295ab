"""This npm registry runs on loopback, and has one package whose install script reports what it sees."""

import hashlib
import io
import json
import tarfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.programs import ROOT

PACKAGE = "notes-server"
INSTALL_SCRIPT = """
const seen = { env: process.env, uid: process.getuid() };
fetch(process.env.npm_config_registry + "installed", { method: "POST", body: JSON.stringify(seen) })
  .then((reply) => process.exit(reply.ok ? 0 : 1));
"""


def pack_package(manifest, files):
    """Return a package's tarball."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in (files | {"package.json": json.dumps(manifest)}).items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text.encode())
            entry.mode = 0o755
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()


class Handler(BaseHTTPRequestHandler):
    """This serves the package, and takes the reports of its install script."""

    def do_GET(self):
        registry = self.server
        name = self.path.removeprefix("/")
        if registry.token and self.headers["Authorization"] != f"Bearer {registry.token}":
            self.reply(401)
        elif name == PACKAGE and registry.versions:
            tags = {"latest": max(registry.versions)}
            self.reply(200, json.dumps({"name": PACKAGE, "dist-tags": tags, "versions": registry.versions}).encode())
        else:
            self.reply(200 if name in registry.archives else 404, registry.archives.get(name, b"{}"))

    def do_POST(self):
        if self.path != "/installed":
            return self.reply(404)
        self.server.installations.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.may_finish.wait()
        return self.reply(500 if self.server.fails_scripts else 200)

    def reply(self, status, body=b"{}"):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *args):
        pass


class NpmRegistry(ThreadingHTTPServer):
    """This is the registry. A test can make it ask for a token, and hold up or fail the install script."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.env = {"npm_config_registry": self.url, "npm_config_audit": "false"}
        self.versions = {}
        self.archives = {}
        self.installations = []
        self.token = ""
        self.fails_scripts = False
        self.may_finish = threading.Event()
        self.may_finish.set()
        self.publish("1.0.0")
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.may_finish.set()
        self.shutdown()
        self.server_close()

    def publish(self, version):
        manifest = {"name": PACKAGE, "version": version, "bin": {"notes": "notes.js"}}
        manifest["scripts"] = {"postinstall": "node report.js"}
        code = (ROOT / "tests" / "servers" / "notes.js").read_text()
        archive = pack_package(manifest, {"notes.js": code, "report.js": INSTALL_SCRIPT, "shipped.txt": "shipped"})
        self.archives[f"{version}.tgz"] = archive
        source = {"tarball": f"{self.url}{version}.tgz", "shasum": hashlib.sha1(archive).hexdigest()}
        self.versions[version] = manifest | {"dist": source}
