"""This kind of channel posts to the webhook of a Microsoft Teams workflow."""

from django.utils.translation import gettext_lazy as _

from mcpcenter.channels import apprise_sender
from mcpcenter.channels.base import ChannelKind, Destination, OutgoingMessage


def send(destination: Destination, message: OutgoingMessage) -> None:
    service = apprise_sender.build_service(destination.url)
    # As plain text, the link would be escaped.
    apprise_sender.send(service, message, proxy=destination.proxy, is_markup=True)


KIND = ChannelKind(
    label=_("Teams"),
    menu_position=50,
    url_format="https://…/workflows/…",
    send=send,
)
