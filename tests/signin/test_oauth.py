"""Hosts sign in by OAuth, and each connection is one token of the center."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import parse_qsl, urlencode, urlsplit

import oauth2_provider.models
import pytest
import trustme
from django.utils.timezone import now
from mcp.client.auth import OAuthClientProvider, PKCEParameters
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata
from oauth2_provider.models import AccessToken, RefreshToken
from oauth2_provider.settings import oauth2_settings
from starlette.responses import JSONResponse

from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.models import Token
from tests.support.asgi_server import AsgiServer
from tests.support.center import apply_policy, dump_stored_data, list_events, make_browser, wait_for_event
from tests.support.hosts import PROTOCOL_VERSIONS
from tests.support.oauth_consent import give_consent, short_lived_access_tokens
from tests.support.waiting import wait_until

CALLBACK = "http://localhost:4321/callback"


def parse_query(url):
    return dict(parse_qsl(urlsplit(url).query))


class SdkOAuthClient:
    """This gives the SDK's OAuth client the storage and the browser that it needs."""

    def __init__(self, url, **form):
        self.tokens = self.client = None
        self.form = form
        self.consents = 0
        metadata = OAuthClientMetadata(client_name="Claude Code (center)", redirect_uris=[CALLBACK])
        self.auth = OAuthClientProvider(url, metadata, self, self.open_browser, self.callback)

    async def open_browser(self, url):
        self.consents += 1
        self.callback_query = parse_query(await asyncio.to_thread(give_consent, "dev", url, **self.form))

    async def callback(self):
        return AuthorizationCodeResult(**self.callback_query)

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


class OAuthFlow:
    """This takes the steps of an OAuth sign-in one by one, so that a test can do what no good client would."""

    def __init__(self, center, redirect=CALLBACK, client_id=None):
        self.center = center
        self.http = center.http()
        self.pkce = PKCEParameters.generate()
        metadata = {"client_name": "<b>Cursor", "redirect_uris": [redirect], "token_endpoint_auth_method": "none"}
        self.client = {
            "client_id": client_id or self.http.post("/oauth/register/", json=metadata).json().get("client_id")
        }
        self.client["redirect_uri"] = redirect

    def url(self, **more):
        parameters = {
            "response_type": "code",
            "code_challenge": self.pkce.code_challenge,
            "code_challenge_method": "S256",
        }
        return f"{self.center.url}/oauth/authorize/?{urlencode(self.client | parameters | more)}"

    def code(self, user="dev", **more):
        return parse_query(give_consent(user, self.url(**more)))["code"]

    def redeem(self, code, **more):
        grant = {"grant_type": "authorization_code", "code": code, "code_verifier": self.pkce.code_verifier}
        return self.http.post("/oauth/token/", data=self.client | grant | more).json()

    def renew(self, tokens):
        grant = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
        return self.http.post("/oauth/token/", data=self.client | grant).json()

    def status(self, tokens, path="/mcp"):
        return self.center.post(tokens["access_token"], "tools/list", path=path).status_code


@pytest.mark.parametrize("protocol_version", PROTOCOL_VERSIONS)
def test_the_sdk_signs_in_renews_and_is_revoked_as_one_token(center, protocol_version, monkeypatch):
    client = SdkOAuthClient(center.url + "/mcp", role="developer")
    with short_lived_access_tokens(monkeypatch):
        host = center.host(protocol_version=protocol_version, auth=client.auth)
    first = client.tokens
    wait_until(lambda: host.text("shop_echo", text="x") and client.tokens.refresh_token != first.refresh_token)
    token = Token.objects.get()
    assert (token.host, token.roles, client.consents) == ("claude-code", ["developer"], 1)
    assert {call["token_id"] for call in list_events("call.started")} == {token.pk}
    for planted in (client.tokens.access_token, client.tokens.refresh_token):
        assert planted.encode() not in dump_stored_data()
    assert center.http(client.tokens.access_token).get("/api/v1/config/codex/").status_code == 401

    center.api("dev").post(f"/tokens/{token.pk}/revoke/").raise_for_status()
    assert "revoked" in center.post(client.tokens.access_token, "tools/list").text
    assert (
        center.host(protocol_version=protocol_version, auth=client.auth).text("shop_echo", text="again") == "again"
        and client.consents == 2
    )


@pytest.mark.parametrize(
    "redirect",
    ["cursor://anysphere.cursor-mcp/oauth/callback", "https://vscode.dev/redirect", "http://127.0.0.1:33418"],
)
def test_real_hosts_redirects_work_with_any_scope_and_no_resource(center, redirect):
    flow = OAuthFlow(center, redirect)
    assert "&lt;b&gt;Cursor" in make_browser("dev").get(flow.url()).text
    assert flow.status(flow.redeem(flow.code(scope="openid offline_access"))) == 200


def test_a_bad_request_gets_no_code_and_sends_nobody_on(center):
    flow = OAuthFlow(center)
    browser = make_browser("dev")
    bad = [{"code_challenge_method": "plain"}, {"code_challenge": ""}, {"response_type": "token"}, {"client_id": "\0"}]
    bad += [{"redirect_uri": "https://other.example/"}, {"resource": "https://other.example/mcp"}]
    for url in [*(flow.url(**more) for more in bad), OAuthFlow(center, "http://intranet.example/cb").url()]:
        assert browser.get(url).status_code == 400
        assert "code=" not in browser.post(url, {"allow": ""}).get("Location", "")
    assert browser.get(flow.url(approval_prompt="auto", prompt="none")).status_code == 200
    assert parse_query(browser.post(flow.url())["Location"])["error"] == "access_denied"
    assert OAuthFlow(center, "javascript://x/%0aalert(1)").client["client_id"] is None
    assert flow.redeem("x", grant_type="password")["error"] == "unsupported_grant_type"


def test_a_code_that_is_used_up_while_it_is_checked_is_refused(center, monkeypatch):
    def used_up(*_):
        oauth2_provider.models.Grant.objects.all().delete()
        return "challenge"

    flow = OAuthFlow(center)
    code = flow.code()
    monkeypatch.setattr("mcpcenter.signin.oauth.validator.OAuthValidator.get_code_challenge", used_up)
    assert flow.redeem(code)["error"] == "invalid_grant"


def test_a_code_works_once_with_its_verifier_and_not_after_a_deactivation(center):
    flow = OAuthFlow(center)
    code = flow.code()
    assert flow.redeem(code, code_verifier="x" * 50)["error"] == "invalid_grant"
    with ThreadPoolExecutor(4) as threads:
        assert sum("access_token" in tokens for tokens in threads.map(flow.redeem, [code] * 4)) == 1
    code = flow.code()
    for active in (False, True):
        apply_policy({"users": {"dev": {"active": active}}})
    assert flow.redeem(code)["error"] == "invalid_grant" and Token.objects.count() == 1


def test_a_token_holds_only_at_its_audience_and_until_it_expires(center):
    flow = OAuthFlow(center)
    tokens = flow.redeem(flow.code(resource=center.url + "/servers/shop/mcp"))
    assert [flow.status(tokens, path) for path in ("/servers/shop/mcp", "/mcp", "/local/shop/mcp")] == [200, 401, 401]
    tokens = flow.renew(tokens)
    AccessToken.objects.update(expires=now())
    assert flow.status(tokens, "/servers/shop/mcp") == 401


def test_a_refresh_token_works_once_and_its_late_reuse_ends_the_connection(center):
    flow = OAuthFlow(center)
    first = flow.redeem(flow.code())
    with ThreadPoolExecutor(4) as threads:
        [second] = [tokens for tokens in threads.map(flow.renew, [first] * 4) if "access_token" in tokens]
    assert flow.status(second) == 200
    RefreshToken.objects.exclude(revoked=None).update(revoked=now() - timedelta(minutes=5))
    assert flow.renew(first)["error"] == flow.renew(second)["error"] == "invalid_grant"
    assert flow.status(second) == 401 and wait_for_event("token.revoked")


def test_a_host_that_signs_out_ends_its_token(center):
    flow = OAuthFlow(center)
    tokens = flow.redeem(flow.code())
    flow.http.post("/oauth/revoke/", data=flow.client | {"token": tokens["refresh_token"]}).raise_for_status()
    assert flow.status(tokens) == 401 and Token.objects.get().state == "revoked"


def test_a_client_metadata_document_is_fetched_only_from_named_hosts(center, stack, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "site.pem")

    async def document(scope, receive, send):
        await JSONResponse({"client_id": url, "client_name": "Zed", "redirect_uris": [CALLBACK]})(scope, receive, send)

    url = (
        stack.enter_context(AsgiServer(lambda: document, ssl_certfile=tmp_path / "site.pem", lifespan="off")).url
        + "/zed"
    )
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setattr("oauth2_provider.cimd._ip_is_public", lambda address: True)
    flow = OAuthFlow(center, client_id=url)
    assert make_browser("dev").get(flow.url()).status_code == 400
    monkeypatch.setattr(oauth2_settings, "CIMD_ENABLED", True)
    monkeypatch.setattr(oauth2_settings, "CIMD_ALLOWED_HOSTS", ["127.0.0.1"])
    assert "published by 127.0.0.1" in make_browser("dev").get(flow.url()).text
    assert flow.status(flow.redeem(flow.code())) == 200 and Token.objects.get().host == "zed"


@pytest.mark.parametrize("host", HOSTS)
def test_each_config_has_a_form_without_a_token(center, host):
    text = make_browser("dev").get(f"/api/v1/config/{host}/?auth=oauth").text
    assert f"{center.url}/mcp" in text and not re.search("(?i)token|auth", text)
