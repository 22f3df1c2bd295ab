"""Tests sign in at a real OpenID provider on loopback, the certified `oidc-provider`."""

import subprocess
from contextlib import contextmanager

import httpx2

from bench.ports import free_port
from tests.support.programs import NODE_MODULES, require_node_package


class OpenIdProvider:
    """This controls a running provider, which the center knows as corp."""

    def __init__(self, url):
        self.url = url

    @classmethod
    @contextmanager
    def running(cls, center_url):
        """Run a provider for the center at this URL, while this block runs."""
        require_node_package("oidc-provider", 22)
        port = str(free_port())
        command = [
            "node",
            NODE_MODULES.parent / "provider.mjs",
            port,
            f"{center_url}/accounts/oidc/corp/login/callback/",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
            try:
                assert "ready\n" in process.stdout
                yield cls(f"http://127.0.0.1:{port}")
            finally:
                process.kill()

    def policy(self, **more):
        """Return a policy that adds this provider."""
        return {"providers": {"corp": {"url": self.url, "client_id": "c", "client_secret": "the-Client-secret"} | more}}

    def set_claims(self, subject, **claims):
        httpx2.put(f"{self.url}/people/{subject}", json=claims, trust_env=False).raise_for_status()

    def sign_in(self, subject, browser, start="/accounts/provider/"):
        """Sign in at the provider as `subject`, and return the center's page at which the browser ends."""
        with httpx2.Client(trust_env=False) as provider_browser:
            form = provider_browser.get(browser.post(start, {"provider": "corp"})["Location"], follow_redirects=True)
            redirect = provider_browser.get(provider_browser.post(form.url, data={"sub": subject}).headers["Location"])
        return browser.get(redirect.headers["Location"], follow=True)
