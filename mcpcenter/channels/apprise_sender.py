"""This module sends to chats and e-mail through Apprise.

Apprise is slow to import and many centers never need it, so it is imported only when a message is sent.
"""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from mcpcenter.channels.base import DeliveryError, OutgoingMessage

logging.getLogger("apprise").propagate = False  # Its complaints go to the delivery log, masked.
_proxy: ContextVar[str] = ContextVar("proxy", default="")


def extract_token(url: str) -> str:
    """Return the token with which a robot's webhook address ends."""
    return re.split("[/=]", url.rstrip("/"))[-1]


def build_service(url: str) -> Any:
    """Return Apprise's plugin for a URL, which is in Apprise's own form or in one that it recognises."""
    from apprise import Apprise, AppriseAsset

    asset = AppriseAsset(app_id="MCP Center", app_desc="MCP Center", app_url="", image_url_mask="", image_url_logo="")
    service = Apprise.instantiate(url, asset=asset)
    if service is None:
        raise DeliveryError(_("Its address or key is not valid."))
    return service


def send(service: Any, message: OutgoingMessage, *, proxy: str = "", is_markup: bool = False) -> None:
    """Send a message with a plugin. Without `is_markup`, Apprise escapes whatever the service reads as markup."""
    from apprise import Apprise, NotifyFormat

    body_format = None if is_markup else NotifyFormat.TEXT
    with _use_proxy(service, proxy):
        result = Apprise(service).notify(
            message.text, message.title, body_format=body_format, log_level=logging.WARNING
        )
    if not result:
        raise DeliveryError(" ".join(entry.message for entry in result.logs()) or _("The service refused it."))


@contextmanager
def _use_proxy(service: Any, proxy: str) -> Iterator[None]:
    """Send the requests that the plugin makes for this block through the proxy, and no others.

    Apprise has no setting for a proxy: its plugins call the functions of `requests`, which would take one only from
    the environment of the whole process. So the plugin's module gets a stand-in for `requests` that passes the proxy.
    """
    plugin_module: Any = sys.modules[type(service).__module__]
    if proxy and not isinstance(plugin_module.requests, _ProxiedRequests):
        plugin_module.requests = _ProxiedRequests(plugin_module.requests)
    reset_token = _proxy.set(proxy)  # Apprise copies the context into any thread that it uses.
    try:
        yield
    finally:
        _proxy.reset(reset_token)


class _ProxiedRequests:
    """This stands in for the `requests` module, and adds the current context's proxy to each request."""

    SENDING_FUNCTIONS = frozenset({"request", "get", "head", "options", "post", "put", "patch", "delete"})

    def __init__(self, requests: Any) -> None:
        self._requests = requests

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._requests, name)
        proxy = _proxy.get()
        if proxy and name in self.SENDING_FUNCTIONS:
            return partial(attribute, proxies={"http": proxy, "https": proxy})
        return attribute
