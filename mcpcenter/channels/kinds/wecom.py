"""This kind of channel posts to a WeCom group robot."""

from django.utils.translation import gettext_lazy as _

from mcpcenter.channels import apprise_sender
from mcpcenter.channels.base import ChannelKind, Destination, OutgoingMessage


def send(destination: Destination, message: OutgoingMessage) -> None:
    apprise_sender.send(apprise_sender.build_service(destination.url), message, proxy=destination.proxy)


KIND = ChannelKind(
    label=_("WeCom"),
    menu_position=30,
    url_format="https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=…",
    mention_format="<@{id}>",
    send=send,
)
