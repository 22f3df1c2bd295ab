"""Sending to chats and e-mail, through Apprise."""

import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from apprise import Apprise, AppriseAsset, NotifyFormat
from django.utils.translation import gettext as _

from mcpcenter.notify.messages import Message

MOST_MENTIONS = 20
MENTIONS = {"feishu": '<at user_id="{id}">{id}</at>', "dingtalk": "@{id}", "wecom": "<@{id}>", "slack": "<@{id}>"}
ASSET = AppriseAsset(app_id="MCP Center", app_desc="MCP Center", app_url="", image_url_mask="", image_url_logo="")
_environment = threading.Lock()
logging.getLogger("apprise").propagate = False  # Its complaints go to the delivery log, masked.


def send(kind: str, url: str, key: str, proxy: str, message: Message) -> str:
    """What went wrong, if anything."""
    ids = [person.chat_ids[kind] for person in message.people if kind in person.chat_ids][:MOST_MENTIONS]
    token = re.split("[/=]", url.rstrip("/"))[-1]
    forms = {"feishu": f"feishu://{token}", "dingtalk": f"dingtalk://{key}{'@' * bool(key)}{token}/{'/'.join(ids)}"}
    service: Any = Apprise.instantiate(forms.get(kind, url), asset=ASSET)
    if service is None:
        return _("Its address or key is not valid.")
    if kind == "email":
        service.targets = [(False, person.email) for person in message.people if person.email] or service.targets
    text = " ".join([message.text, *(MENTIONS[kind].format(id=each) for each in ids)])
    # Told that it is text, Apprise would escape the link and the mentions for these two.
    form = None if kind in ("slack", "teams") else NotifyFormat.TEXT
    with _through(proxy):
        result = Apprise(service).notify(text, message.title, body_format=form, log_level=logging.WARNING)
    return "" if result else " ".join(entry.message for entry in result.logs()) or _("The service refused it.")


@contextmanager
def _through(proxy: str) -> Iterator[None]:
    """Apprise takes a proxy only from the environment."""
    with _environment:
        wanted = {"https_proxy": proxy, "no_proxy": ""} if proxy else {}
        before = {name: os.environ[name] for name in wanted if name in os.environ}
        os.environ.update(wanted)
        try:
            yield
        finally:
            for name in wanted:
                del os.environ[name]
            os.environ.update(before)
