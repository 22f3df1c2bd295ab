"""These stand-ins for the chat services run behind a loopback proxy, and check each documented format."""

import base64
import hmac
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import trustme

TOKEN = "0123456789abcdef0123456789abcdef"
SECRET = "SEC0123456789abcdef"
WEBHOOK_URLS = {
    "feishu": f"https://open.feishu.cn/open-apis/bot/v2/hook/{TOKEN}",
    "dingtalk": f"https://oapi.dingtalk.com/robot/send?access_token={TOKEN}",
    "wecom": f"https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key={TOKEN}",
    "slack": f"https://hooks.slack.com/services/T1/B1/{TOKEN}",
    "teams": f"https://a.logic.azure.com:443/workflows/{TOKEN}/triggers/manual/paths/invoke?api-version=1&sig={TOKEN}",
}


def is_valid_for_feishu(path, query, body):
    has_token = path.rstrip("/").endswith(f"/hook/{TOKEN}")
    return has_token and body["msg_type"] == "text" and "MCP Center" in body["content"]["text"]


def is_valid_for_dingtalk(path, query, body):
    signature = hmac.digest(SECRET.encode(), f"{query.get('timestamp')}\n{SECRET}".encode(), "sha256")
    is_signed = query["access_token"] == TOKEN and query.get("sign") == base64.b64encode(signature).decode()
    return is_signed and body["msgtype"] == "text" and bool(body["text"]["content"])


def is_valid_for_wecom(path, query, body):
    return query["key"] == TOKEN and body["msgtype"] == "text" and len(body["text"]["content"].encode()) <= 2048


# Each host has its check, its reply to a valid message and its reply to any other. Other hosts accept everything.
SERVICES = {
    "open.feishu.cn": (is_valid_for_feishu, {"code": 0}, {"code": 19024, "msg": "Key Words"}),
    "oapi.dingtalk.com": (is_valid_for_dingtalk, {"errcode": 0}, {"errcode": 310000}),
    "qyapi.weixin.qq.com": (is_valid_for_wecom, {"errcode": 0}, {"errcode": 93000}),
}


class Handler(BaseHTTPRequestHandler):
    """This answers as a proxy that ends TLS, and then as the service that the request is addressed to."""

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            Handler(inner, self.client_address, self.server)

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        accepted, reply = self._check_message(raw)
        if accepted and self.server.is_up:
            self.server.received.append((self.headers, raw))
        self.send_response(200 if self.server.is_up else 503)
        self.send_header("Content-Length", len(reply))
        self.end_headers()
        self.wfile.write(reply)

    def _check_message(self, raw):
        """Return whether the addressed service accepts the message, and the body of its reply."""
        if self.headers["Host"] not in SERVICES:
            return True, b"ok"
        is_valid, success, error = SERVICES[self.headers["Host"]]
        url = urlsplit(self.path)
        accepted = is_valid(url.path, dict(parse_qsl(url.query)), json.loads(raw))
        return accepted, json.dumps(success if accepted else error).encode()

    def log_message(self, *args):
        pass


class ChatServices(ThreadingHTTPServer):
    """This is the proxy, with the messages that the services behind it have accepted."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []  # The headers and the raw body of each accepted message.
        self.is_up = True
        self.authority = trustme.CA()
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.authority.issue_cert(*(urlsplit(url).hostname for url in WEBHOOK_URLS.values())).configure_cert(self.tls)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def bodies(self):
        return [json.loads(raw) for _, raw in self.received]


def build_chat_policy(chats, kind, **more):
    """Return a policy with one channel of this kind, named ops, that sends through the proxy."""
    signing_key = {"key": SECRET} if kind == "dingtalk" else {}
    return {"channels": {"ops": {"kind": kind, "url": WEBHOOK_URLS[kind], "proxy": chats.url} | signing_key | more}}
