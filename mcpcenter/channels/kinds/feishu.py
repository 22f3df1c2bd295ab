"""This kind of channel posts to a Feishu group robot."""

from django.utils.translation import gettext_lazy as _

from mcpcenter.channels import apprise_sender
from mcpcenter.channels.base import ChannelKind, Destination, OutgoingMessage


def send(destination: Destination, message: OutgoingMessage) -> None:
    service = apprise_sender.build_service(f"feishu://{apprise_sender.extract_token(destination.url)}")
    apprise_sender.send(service, message, proxy=destination.proxy)


KIND = ChannelKind(
    label=_("Feishu"),
    menu_position=10,
    url_format="https://open.feishu.cn/open-apis/bot/v2/hook/…",
    mention_format='<at user_id="{id}">{id}</at>',
    send=send,
)
