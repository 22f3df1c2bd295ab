"""A test can run a PostgreSQL, a Redis or an nginx of its own, which it may stop and start again."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import trustme

from bench.ports import free_port
from tests.support.programs import ROOT, require_program
from tests.support.waiting import wait_until


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Service:
    """This is a server program that listens on a loopback port."""

    def __init__(self, port, command):
        self.port = port
        self.command = command

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port))

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()


def redis():
    """Return a Redis service that stores nothing."""
    port = free_port()
    return Service(port, [require_program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""])


def nginx(folder, port, upstream_ports):
    """Return an nginx service on the shipped configuration, with only its ports and paths changed."""
    certificate = trustme.CA().issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    site = (ROOT / "deploy" / "nginx.conf").read_text()
    site = re.sub(r"server 127.0.0.1:8000(.*)", "".join(rf"server 127.0.0.1:{each}\1" for each in upstream_ports), site)
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}")
    site = site.replace("listen 80", f"listen 127.0.0.1:{free_port()}")
    site = site.replace("/etc/mcpcenter/tls", str(folder)).replace("/var/log/nginx", str(folder))
    temp_paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ {temp_paths} {site} }}"
    (folder / "nginx.conf").write_text(config)
    program = require_program("nginx", "/usr/sbin/nginx")
    return Service(port, [program, "-c", folder / "nginx.conf", "-e", folder / "errors"])


class Postgres:
    """This is a new PostgreSQL cluster. Stopping it is abrupt, as in a crash."""

    def __init__(self):
        self.port = free_port()
        self.user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        self.url = f"postgresql://center@127.0.0.1:{self.port}/postgres"

    def _run(self, program, *arguments):
        command = [Path(require_program(program)).resolve(), "-D", self.folder, *arguments]
        subprocess.run(command, user=self.user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "-l", f"{self.folder}/log", "-o", f"-p {self.port} -h 127.0.0.1 -k ''", "start")

    def stop(self):
        self._run("pg_ctl", "-m", "immediate", "stop")

    def __enter__(self):
        self.folder = tempfile.mkdtemp()
        shutil.chown(self.folder, self.user or os.geteuid())
        self._run("initdb", "-U", "center", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder)
