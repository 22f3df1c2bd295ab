"""Stand-ins for the chat services, behind a proxy on loopback that ends TLS. They check each documented format."""

import base64
import hmac
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import trustme

TOKEN, SECRET = "0123456789abcdef0123456789abcdef", "SEC0123456789abcdef"
WEBHOOK_URLS = {
    "feishu": f"https://open.feishu.cn/open-apis/bot/v2/hook/{TOKEN}",
    "dingtalk": f"https://oapi.dingtalk.com/robot/send?access_token={TOKEN}",
    "wecom": f"https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key={TOKEN}",
    "slack": f"https://hooks.slack.com/services/T1/B1/{TOKEN}",
    "teams": f"https://a.logic.azure.com:443/workflows/{TOKEN}/triggers/manual/paths/invoke?api-version=1&sig={TOKEN}",
}


def feishu(path, query, body):
    is_right = path.rstrip("/").endswith(f"/hook/{TOKEN}") and body["msg_type"] == "text"
    return is_right and "MCP Center" in body["content"]["text"], {"code": 0}, {"code": 19024, "msg": "Key Words"}


def dingtalk(path, query, body):
    signed = hmac.digest(SECRET.encode(), f"{query.get('timestamp')}\n{SECRET}".encode(), "sha256")
    is_right = query["access_token"] == TOKEN and query.get("sign") == base64.b64encode(signed).decode()
    return is_right and body["msgtype"] == "text" and body["text"]["content"], {"errcode": 0}, {"errcode": 310000}


def wecom(path, query, body):
    is_right = query["key"] == TOKEN and body["msgtype"] == "text" and len(body["text"]["content"].encode()) <= 2048
    return is_right, {"errcode": 0}, {"errcode": 93000}


SERVICES = {"open.feishu.cn": feishu, "oapi.dingtalk.com": dingtalk, "qyapi.weixin.qq.com": wecom}


class Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            Handler(inner, self.client_address, self.server)

    def do_POST(self):
        raw, url = self.rfile.read(int(self.headers["Content-Length"])), urlsplit(self.path)
        service = SERVICES.get(self.headers["Host"])
        accepted, yes, no = service(url.path, dict(parse_qsl(url.query)), json.loads(raw)) if service else (True, 0, 0)
        if accepted and self.server.is_up:
            self.server.received.append((self.headers, raw))
        reply = json.dumps(yes if accepted else no).encode() if service else b"ok"
        self.send_response(200 if self.server.is_up else 503)
        self.send_header("Content-Length", len(reply))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *args):
        pass


class ChatServices(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.received, self.is_up = f"http://127.0.0.1:{self.server_port}", [], True
        self.authority, self.tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.authority.issue_cert(*(urlsplit(url).hostname for url in WEBHOOK_URLS.values())).configure_cert(self.tls)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def bodies(self):
        return [json.loads(raw) for _, raw in self.received]


def build_chat_policy(chats, kind, **more):
    signed = {"key": SECRET} if kind == "dingtalk" else {}
    return {"channels": {"ops": {"kind": kind, "url": WEBHOOK_URLS[kind], "proxy": chats.url} | signed | more}}
