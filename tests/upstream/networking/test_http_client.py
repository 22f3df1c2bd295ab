"""Checks the center's HTTP requests to servers: addresses, redirects, bad responses, CAs, proxies and headers."""

import gzip

import pytest
import trustme

from tests.servers.overridden import serve_with_overrides
from tests.servers.shop import Shop
from tests.support.asgi_server import AsgiServer
from tests.support.center import wait_for_event
from tests.support.hosts import get_text, get_ticket


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_forbidden_address_is_refused_also_when_a_name_resolves_to_it(center, shop, monkeypatch, host):
    monkeypatch.setattr(
        "mcpcenter.upstream.networking.http_client.is_forbidden_address", lambda address: address == "127.0.0.1"
    )
    shop.headers.clear()
    [health] = center.apply({"servers": {"other": {"url": shop.url.replace("127.0.0.1", host)}}})
    assert (health.cause, shop.headers) == ("forbidden_address", [])


def test_a_redirect_is_followed_only_within_the_origin(center, shop, stack):
    targets = {"/near": b"/mcp", "/far": shop.url.encode()}
    served = stack.enter_context(
        serve_with_overrides(Shop(), lambda path, _: path in targets and (307, {b"location": targets[path]}, b""))
    )
    center.add("near", url=f"{served.url}/near")
    assert center.host("dev").text("near_echo", text="x") == "x"
    shop.headers.clear()
    [health] = center.apply({"servers": {"far": {"url": f"{served.url}/far", "headers": {"X-Api-Key": "Secret-123"}}}})
    assert (health.cause, shop.headers) == ("redirected", [])


JSON = {b"content-type": b"application/json"}
STREAM = {b"content-type": b"text/event-stream"}
BAD_RESPONSES = {
    "html": ((200, {b"content-type": b"text/html"}, b"<h1>Sign in</h1>"), "not valid MCP"),
    "wrong id": ((200, JSON, b'{"jsonrpc": "2.0", "id": 999, "result": {}}'), "not the answer to this request"),
    "no object": ((200, JSON, b'{"jsonrpc": "2.0", "id": 2, "result": []}'), "not valid MCP"),
    "deep": ((200, JSON, b'{"result": {"a":' + b"[" * 100_000), "not valid MCP"),
    "empty stream": ((200, STREAM, b": nothing\n\n"), "the stream ended"),
    "500": ((500, {}, b"oops"), "HTTP 500"),
    "401": ((401, {}, b""), "token may have expired"),
}


def assert_call_fails(center, stack, response, expected_text):
    """Assert that a call fails with this text when its server gives this response."""
    server = serve_with_overrides(Shop(), lambda _, method: method == b"tools/call" and response)
    center.add("bad", url=stack.enter_context(server).url + "/mcp")
    assert expected_text in get_text(center.host("dev").call("bad_echo", text="x"))
    assert wait_for_event("call.finished")["outcome"] in ("failed", "unknown")


@pytest.mark.parametrize("name", BAD_RESPONSES)
def test_a_bad_response_gets_its_caller_a_clear_error(center, stack, name):
    assert_call_fails(center, stack, *BAD_RESPONSES[name])


def test_the_limit_on_a_message_applies_after_it_is_decompressed(center, stack):
    body = gzip.compress(b" " * (200 << 20), 1)
    assert_call_fails(center, stack, (200, JSON | {b"content-encoding": b"gzip"}, body), "limit of 64 MiB")


def test_a_private_ca_can_be_trusted(center, stack, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    url = stack.enter_context(AsgiServer(Shop().http_app, ssl_certfile=tmp_path / "server.pem")).url + "/mcp"
    [health] = center.apply({"servers": {"private": {"url": url}}})
    assert (health.step, health.cause) == ("tls", "tls")
    center.add("private", url=url, ca_file=str(tmp_path / "ca.pem"))
    assert center.host("dev").text("private_echo", text="x") == "x"


def test_a_proxy_can_be_set(center, stack):
    server = Shop()
    server_app = server.http_app()
    authorizations = []

    async def proxy(scope, receive, send):
        """Answer for the server itself, whose own port is closed."""
        authorizations.append(dict(scope.get("headers", ())).get(b"proxy-authorization"))
        await server_app(scope, receive, send)

    address = stack.enter_context(AsgiServer(lambda: proxy)).url.replace("//", "//me:Secret-123@")
    center.add("far", url="http://127.0.0.1:1/mcp", proxy=address)
    assert center.host("dev").text("far_echo", text="x") == "x"
    assert authorizations[-1] == b"Basic bWU6U2VjcmV0LTEyMw=="


def test_a_server_gets_the_member_and_the_approval_only_if_it_opts_in(center, shop):
    center.apply({"users": {"张三": {"grants": [{"server": "shop", "up_to": "high"}]}}})
    host = center.host("张三")
    host.text("shop_echo", text="x")
    assert "x-mcp-center-member" not in shop.headers[-1]
    center.apply(shop.policy(send_identity=True))
    ticket = get_ticket(host.call("shop_refund", order="1", amount=1))
    center.approve(ticket, "ops1")
    host.resume(ticket)
    assert [shop.headers[-1][f"x-mcp-center-{name}"] for name in ("member", "approval")] == [
        "%E5%BC%A0%E4%B8%89",
        ticket,
    ]
