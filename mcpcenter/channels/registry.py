"""This module holds the table of channel kinds, from which validation, the form, mentions and sending all come."""

from importlib import import_module
from pkgutil import iter_modules

from mcpcenter.channels import kinds
from mcpcenter.channels.base import ChannelKind


def _load_kinds() -> dict[str, ChannelKind]:
    """Return the `KIND` of every module in `kinds/` by the module's name, in the order of the form's menu."""
    found = {
        module.name: import_module(f"{kinds.__name__}.{module.name}").KIND for module in iter_modules(kinds.__path__)
    }
    return dict(sorted(found.items(), key=lambda item: item[1].menu_position))


CHANNEL_KINDS = _load_kinds()
# A member can be given an id in each of these, by which messages mention them.
CHAT_SERVICES = tuple(name for name, kind in CHANNEL_KINDS.items() if kind.mention_format)
