"""The working keys, which the database holds wrapped by the master key."""

import os
from functools import cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.core.exceptions import ImproperlyConfigured

from audit import master_key
from audit.models import Key

NONCE_BYTES = 12
KEY_ID_BYTES = 4


def _encrypt(key: bytes, plain: bytes, context: str) -> bytes:
    nonce = os.urandom(NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, plain, context.encode())


def _decrypt(key: bytes, sealed: bytes, context: str) -> bytes:
    return AESGCM(key).decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], context.encode())


def unlock() -> None:
    """Make the keys of a new database, or prove that the master key opens those of an old one."""
    if not Key.objects.exists():
        if not master_key.is_present():
            master_key.create()
        wrapping = master_key.derive(b"wrapping")
        Key.objects.bulk_create(
            Key(purpose=purpose, wrapped=_encrypt(wrapping, os.urandom(32), purpose)) for purpose in Key.Purpose.values
        )
    by_id.cache_clear()
    current.cache_clear()
    for purpose in Key.Purpose:
        current(purpose)


@cache
def by_id(key_id: int) -> bytes:
    key = Key.objects.get(pk=key_id)
    try:
        return _decrypt(master_key.derive(b"wrapping"), bytes(key.wrapped), key.purpose)
    except InvalidTag:
        raise ImproperlyConfigured(
            "The master key is not the one that this database was made with. "
            "Check MCPCENTER_SECRET_KEY, or master.key in the data directory."
        ) from None


@cache
def current(purpose: Key.Purpose) -> tuple[int, bytes]:
    key_id = Key.objects.filter(purpose=purpose).latest("pk").pk
    return key_id, by_id(key_id)


def seal(plain: bytes, context: str) -> bytes:
    """Encrypt for storage. It opens only with the same context, so it cannot be moved to another row."""
    key_id, key = current(Key.Purpose.ENCRYPTION)
    return key_id.to_bytes(KEY_ID_BYTES) + _encrypt(key, plain, context)


def unseal(sealed: bytes | memoryview, context: str) -> bytes:
    return _decrypt(by_id(int.from_bytes(sealed[:KEY_ID_BYTES])), bytes(sealed[KEY_ID_BYTES:]), context)
