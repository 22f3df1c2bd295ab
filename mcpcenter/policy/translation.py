"""This package cannot import Django, so it only marks its texts for translation. Whoever shows one translates it."""


def gettext_noop(message: str) -> str:
    """Return the message unchanged. `makemessages` finds calls by this name, and adds their texts to the catalog."""
    return message
