"""This kind of channel posts to a Slack incoming webhook."""

from django.utils.translation import gettext_lazy as _

from mcpcenter.channels import apprise_sender
from mcpcenter.channels.base import ChannelKind, Destination, OutgoingMessage


def send(destination: Destination, message: OutgoingMessage) -> None:
    service = apprise_sender.build_service(destination.url)
    # As plain text, the link and the mentions would be escaped.
    apprise_sender.send(service, message, proxy=destination.proxy, is_markup=True)


KIND = ChannelKind(
    label=_("Slack"),
    menu_position=40,
    url_format="https://hooks.slack.com/services/…",
    mention_format="<@{id}>",
    send=send,
)
