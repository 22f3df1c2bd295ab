"""This module rotates the encryption and signing keys. Old keys are kept, because old events verify by them."""

from allauth.mfa.models import Authenticator
from django.db import transaction

from audit import keyring
from audit.log import log_transaction, read_versions
from mcpcenter.actions.calls.leases import require_no_running_process
from mcpcenter.actions.change_events import record_event
from mcpcenter.models import Account, Credential, Secret
from mcpcenter.models.base import WHOLE_POLICY
from mcpcenter.queries.auth.actor import Actor

BATCH_SIZE = 100


def rotate_keys(*, by: Actor) -> None:
    """Add new keys, and encrypt all stored values again with them. Calls go on meanwhile."""
    with log_transaction() as log:
        keyring.add_keys()
        log.changed_parts.add(WHOLE_POLICY)  # Every process looks for new keys when the policy's version moves.
        record_event("keys.rotated", by=by)
    policy_version, _ticket_version = read_versions()
    keyring.refresh_current_keys(policy_version)
    for model in (Secret, Credential, Account):
        ids = list(model.objects.values_list("pk", flat=True))
        for start in range(0, len(ids), BATCH_SIZE):
            _reseal_rows(model, ids[start : start + BATCH_SIZE])
    for device in Authenticator.objects.all():
        secret = seal_totp(unseal_totp(device.data["secret"]))
        Authenticator.objects.filter(pk=device.pk).update(data={"secret": secret})


def _reseal_rows(model: type[Secret | Credential | Account], ids: list[int]) -> None:
    rows = [row for row in model.objects.filter(pk__in=ids) if row.sealed]
    resealed = [keyring.seal(keyring.unseal(row.sealed, row.purpose), row.purpose) for row in rows]
    with transaction.atomic():
        for row, sealed in zip(rows, resealed, strict=True):
            # The condition keeps a value that was stored meanwhile, so the log's lock is not needed.
            model.objects.filter(pk=row.pk, sealed=row.sealed).update(sealed=sealed)


def replace_master_key(text: str, *, by: Actor) -> None:
    """Wrap all keys with a new master key. No process of the center may be running."""
    with log_transaction():
        require_no_running_process()
        record_event("keys.master_replaced", by=by)
        keyring.rewrap_keys(text)


def seal_totp(secret: str) -> str:
    """Encrypt an authenticator's secret for storage."""
    return keyring.seal(secret.encode(), "totp").hex()


def unseal_totp(sealed: str) -> str:
    return keyring.unseal(bytes.fromhex(sealed), "totp").decode()
