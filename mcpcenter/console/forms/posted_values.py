"""This module cleans the values that pages read straight from a request, without a Django form."""

MAX_ID_DIGITS = 18  # Every number of this length fits a database's 64-bit integer.


def parse_number(text: str, max_digits: int = MAX_ID_DIGITS) -> int | None:
    """Return the id, revision or position that the text holds, or None if it is not a whole number of that size."""
    return int(text) if text.isdecimal() and len(text) <= max_digits else None


def normalize_newlines(text: str) -> str:
    """Undo the browser's change of each line break to CR LF."""
    return text.replace("\r\n", "\n")


def remove_nul(text: str) -> str:
    """Return the text without NUL characters, which PostgreSQL refuses in a query."""
    return text.replace("\0", "")
