"""This module manages the keys that sign the log and encrypt data. They are stored wrapped by the master key."""

import os
from contextlib import suppress
from functools import cache, lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from audit import master_key
from audit.models import Key

NONCE_BYTES = 12
KEY_ID_BYTES = 4
UNKNOWN_POLICY_VERSION = -1
_current_keys: dict[str, tuple[int, bytes]] = {}


def _encrypt(key: bytes, plain: bytes, context: str) -> bytes:
    nonce = os.urandom(NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, plain, context.encode())


def _decrypt(key: bytes, sealed: bytes, context: str) -> bytes:
    return AESGCM(key).decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], context.encode())


def unlock() -> None:
    """Make the keys of a new database, or prove that the master key opens those of an old one."""
    if not Key.objects.exists():
        if not master_key.is_present():
            master_key.create_draft()
            master_key.adopt_draft()
        add_keys()
    elif not settings.MASTER_KEY:
        _finish_interrupted_rotation()
    for cached in (get_key, get_first_key, _load_newest_keys):
        cached.cache_clear()
    get_first_key(Key.Purpose.CHAIN)
    refresh_current_keys(UNKNOWN_POLICY_VERSION)


def _finish_interrupted_rotation() -> None:
    """Adopt a draft master key that opens the database's keys: a rotation stopped before it replaced the file."""
    draft = master_key.get_draft_path()
    if draft.exists():
        with suppress(ImproperlyConfigured):
            _unwrap(Key.objects.latest("pk"), draft.read_text())
            master_key.adopt_draft()


def _wrap(key: bytes, purpose: str, master: str | None = None) -> bytes:
    return _encrypt(master_key.derive_key(b"wrapping", master), key, purpose)


def _unwrap(key: Key, master: str | None = None) -> bytes:
    try:
        return _decrypt(master_key.derive_key(b"wrapping", master), bytes(key.wrapped), key.purpose)
    except InvalidTag:
        raise ImproperlyConfigured(
            "The master key is not the one that this database was made with. "
            "Check MCPCENTER_SECRET_KEY, or master.key in the data directory."
        ) from None


def add_keys() -> None:
    """Store a new random key for each purpose. The older ones stay, to read what they protect."""
    Key.objects.bulk_create(Key(purpose=purpose, wrapped=_wrap(os.urandom(32), purpose)) for purpose in Key.Purpose)


def rewrap_keys(master: str) -> None:
    """Wrap every stored key with a new master key."""
    for key in Key.objects.all():
        key.wrapped = _wrap(get_key(key.pk), key.purpose, master)
        key.save()


@cache
def get_key(key_id: int) -> bytes:
    """Return the unwrapped key with this id."""
    return _unwrap(Key.objects.get(pk=key_id))


@cache
def get_first_key(purpose: Key.Purpose) -> bytes:
    """Return the oldest key for a purpose, for digests that must stay the same across rotations."""
    return get_key(Key.objects.filter(purpose=purpose).earliest("pk").pk)


@lru_cache(maxsize=1)
def _load_newest_keys(policy_version: int) -> dict[str, tuple[int, bytes]]:
    """Return the id and value of each purpose's newest key. `policy_version` is only the cache's key."""
    return {purpose: (pk, get_key(pk)) for purpose, pk in Key.objects.order_by("pk").values_list("purpose", "pk")}


def refresh_current_keys(policy_version: int) -> None:
    """Switch to the newest keys. A rotation raises the policy's version, so they are read only when that has moved."""
    _current_keys.update(_load_newest_keys(policy_version))


def get_current_key(purpose: Key.Purpose) -> tuple[int, bytes]:
    """Return the id and value of the key with which new data is signed or encrypted."""
    if not _current_keys:
        refresh_current_keys(UNKNOWN_POLICY_VERSION)
    return _current_keys[purpose]


def seal(plain: bytes, context: str) -> bytes:
    """Encrypt for storage. The result opens only with the same context, so it cannot be moved to another row."""
    key_id, key = get_current_key(Key.Purpose.ENCRYPTION)
    return key_id.to_bytes(KEY_ID_BYTES) + _encrypt(key, plain, context)


def unseal(sealed: bytes | memoryview, context: str) -> bytes:
    """Decrypt what `seal` returned for the same context."""
    key = get_key(int.from_bytes(sealed[:KEY_ID_BYTES]))
    return _decrypt(key, bytes(sealed[KEY_ID_BYTES:]), context)
