"""The one key that is kept outside the database, and wraps the others."""

import hashlib
import os
import secrets
from functools import cache

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

SHORTEST = 32


def is_present() -> bool:
    return bool(settings.MASTER_KEY) or settings.MASTER_KEY_FILE.exists()


def create() -> None:
    draft = settings.MASTER_KEY_FILE.with_suffix(".new")
    with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        print(secrets.token_urlsafe(48), file=file, flush=True)
        os.fsync(file.fileno())
    draft.replace(settings.MASTER_KEY_FILE)


def derive(purpose: bytes) -> bytes:
    if not is_present():
        raise ImproperlyConfigured(
            f"This database's master key is missing. Put {settings.MASTER_KEY_FILE} back, or set "
            "MCPCENTER_SECRET_KEY to its text. A new key could not read the secrets or verify the log."
        )
    text = (settings.MASTER_KEY or settings.MASTER_KEY_FILE.read_text(encoding="utf-8-sig")).strip()
    if len(text) < SHORTEST:
        raise ImproperlyConfigured(f"The master key (MCPCENTER_SECRET_KEY) needs {SHORTEST} or more random characters.")
    return hashlib.blake2b(text.encode(), digest_size=32, person=purpose).digest()


@cache
def signing_secret() -> str:
    return derive(b"signing").hex()
