"""This kind of channel posts to a DingTalk group robot, and signs its messages if it has a key."""

from django.utils.translation import gettext_lazy as _

from mcpcenter.channels import apprise_sender
from mcpcenter.channels.base import ChannelKind, Destination, KeyUse, OutgoingMessage


def send(destination: Destination, message: OutgoingMessage) -> None:
    token = apprise_sender.extract_token(destination.url)
    credentials = f"{destination.key}@{token}" if destination.key else token
    # DingTalk notifies only those whose mobile numbers are also listed apart from the text.
    mobile_numbers = "/".join(message.chat_ids)
    service = apprise_sender.build_service(f"dingtalk://{credentials}/{mobile_numbers}")
    apprise_sender.send(service, message, proxy=destination.proxy)


KIND = ChannelKind(
    label=_("DingTalk"),
    menu_position=20,
    url_format="https://oapi.dingtalk.com/robot/send?access_token=…",
    mention_format="@{id}",
    key_use=KeyUse.OPTIONAL,
    send=send,
)
