"""This module shortens long lists of names for messages."""

from django.utils.translation import gettext_lazy as _


def format_name_list(names: list[str], limit: int = 30) -> str:
    """Return up to `limit` names, separated by commas, and how many more there are."""
    text = ", ".join(names[:limit])
    if len(names) > limit:
        text += str(_(" and %(count)d more")) % {"count": len(names) - limit}
    return text
