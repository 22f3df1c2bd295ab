"""This kind of channel sends e-mail to the people concerned or, if none has an address, to those in its URL."""

from django.utils.translation import gettext_lazy as _

from mcpcenter.channels import apprise_sender
from mcpcenter.channels.base import ChannelKind, Destination, OutgoingMessage


def send(destination: Destination, message: OutgoingMessage) -> None:
    service = apprise_sender.build_service(destination.url)
    if message.emails:
        service.targets = [(False, address) for address in message.emails]  # False means that it has no display name.
    apprise_sender.send(service, message)


KIND = ChannelKind(
    label=_("e-mail"),
    menu_position=60,
    url_format="mailto…://…",
    accepts_proxy=False,
    send=send,
)
