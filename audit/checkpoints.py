"""Signed copies of the head, kept outside the database, which show a log whose end was cut off."""

import hmac
from collections.abc import Iterator
from pathlib import Path

import msgspec
from django.conf import settings

from audit import keyring
from audit.chain import compute_hash
from audit.models import Head, Key


class Checkpoint(msgspec.Struct, frozen=True):
    seq: int
    hash: str
    key: int
    signature: str

    @property
    def has_valid_signature(self) -> bool:
        try:
            return hmac.compare_digest(self.signature.encode(), _sign(self.key, self.seq, self.hash).encode())
        except Key.DoesNotExist:
            return False


def _sign(key_id: int, seq: int, event_hash: str) -> str:
    return compute_hash(keyring.get_key(key_id), event_hash, b"checkpoint %d" % seq)


def sign_head() -> Checkpoint:
    head, (key_id, _key) = Head.objects.get(), keyring.get_current_key(Key.Purpose.CHAIN)
    return Checkpoint(head.seq, head.hash, key_id, _sign(key_id, head.seq, head.hash))


def write(last_seq: int = 0) -> int:
    """Note the head, unless it is still at the given number. Returns its number."""
    if (checkpoint := sign_head()).seq != last_seq:
        with settings.CHECKPOINT_FILE.open("ab", buffering=0) as file:
            line = msgspec.json.encode(checkpoint) + b"\n"
            if (written := file.write(line)) < len(line):  # The disk is full, and half a line would read as tampering.
                file.truncate(file.tell() - written)
                return last_seq
    return checkpoint.seq


def read(path: Path) -> Iterator[tuple[int, Checkpoint | None]]:
    """Each line's number and checkpoint, or None for a line that is not a genuine one."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                checkpoint = msgspec.json.decode(line, type=Checkpoint)
            except msgspec.DecodeError:
                yield number, None
            else:
                yield number, checkpoint if checkpoint.has_valid_signature else None
