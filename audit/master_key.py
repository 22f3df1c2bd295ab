"""This module manages the master key, the one key that is kept outside the database and wraps the others."""

import hashlib
import os
import secrets
import time
from functools import cache
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

MIN_KEY_LENGTH = 32


def is_present() -> bool:
    """Return whether there is a master key, in the settings or in its file."""
    return bool(settings.MASTER_KEY) or settings.MASTER_KEY_FILE.exists()


def get_draft_path() -> Path:
    """Return where a new master key waits until it replaces the current one."""
    return Path(settings.MASTER_KEY_FILE).with_suffix(".new")


def create_draft() -> str:
    """Generate a new master key and return it. It is safely on disk before anything is wrapped by it."""
    text = secrets.token_urlsafe(48)
    with open(get_draft_path(), "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        print(text, file=file, flush=True)
        os.fsync(file.fileno())
    return text


def adopt_draft() -> Path:
    """Make the draft the master key, and return the path at which the key that it replaces is kept."""
    old = Path(settings.MASTER_KEY_FILE).with_suffix(f".{time.time_ns() // 1000}.old")
    if settings.MASTER_KEY_FILE.exists():
        old.hardlink_to(settings.MASTER_KEY_FILE)
    get_draft_path().replace(settings.MASTER_KEY_FILE)
    return old


def derive_key(purpose: bytes, text: str | None = None) -> bytes:
    """Derive a key for one purpose from the master key, or from `text` in its place."""
    if not is_present():
        raise ImproperlyConfigured(
            f"This database's master key is missing. Put {settings.MASTER_KEY_FILE} back, or set "
            "MCPCENTER_SECRET_KEY to its text. A new key could not read the secrets or verify the log."
        )
    if text is None:
        text = settings.MASTER_KEY or settings.MASTER_KEY_FILE.read_text(encoding="utf-8-sig")
    text = text.strip()
    if len(text) < MIN_KEY_LENGTH:
        raise ImproperlyConfigured(
            f"The master key (MCPCENTER_SECRET_KEY) needs {MIN_KEY_LENGTH} or more random characters."
        )
    return hashlib.blake2b(text.encode(), digest_size=32, person=purpose).digest()


@cache
def derive_signing_secret() -> str:
    """Return the value of Django's SECRET_KEY."""
    return derive_key(b"signing").hex()
