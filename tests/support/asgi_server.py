"""Tests run the center and MCP servers as ASGI applications on loopback ports of their own process."""

import asyncio
import socket
import threading

import uvicorn

from bench.ports import free_port
from tests.support.waiting import wait_until


class _QuickAsyncio:
    """This stands in for uvicorn's `asyncio`, with shorter sleeps.

    Uvicorn polls ten times a second while it runs and stops, which would add a third of a second to each test.
    """

    def __getattr__(self, name):
        return getattr(asyncio, name)

    def sleep(self, seconds):
        return asyncio.sleep(seconds / 8)


uvicorn.server.asyncio = _QuickAsyncio()


class AsgiServer:
    """This serves an ASGI application from a thread. It can be stopped and started again on the same port."""

    def __init__(self, make_app, **options):
        self.make_app = make_app
        self.options = options
        self.port = free_port()
        self.thread = None

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port), backlog=2048)
        scheme = "https" if "ssl_certfile" in self.options else "http"
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        options = {"log_config": None, "access_log": False, "ws": "none", "timeout_graceful_shutdown": 0.1}
        self.server = uvicorn.Server(uvicorn.Config(self.make_app(), interface="asgi3", **options | self.options))
        self.thread = threading.Thread(target=self.server.run, args=[[listener]], daemon=True)
        self.thread.start()
        wait_until(lambda: self.server.started)

    def stop(self):
        self.server.should_exit = True
        self.thread.join()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
