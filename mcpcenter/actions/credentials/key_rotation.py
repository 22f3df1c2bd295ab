"""Rotating the keys. Old ones are kept, wrapped, because old events and archives verify by them."""

from allauth.mfa.models import Authenticator

from audit import keyring
from audit.log import log_transaction
from mcpcenter.actions.calls.leases import require_no_running_process
from mcpcenter.actions.changes import record_event
from mcpcenter.models import Account, Credential, Secret
from mcpcenter.models.base import WHOLE_POLICY
from mcpcenter.queries.auth.actor import Actor

BATCH_SIZE = 100


def rotate_keys(*, by: Actor) -> None:
    with log_transaction() as log:
        keyring.add_keys()
        log.changed_parts.add(WHOLE_POLICY)  # By which every process learns of them.
        record_event("keys.rotated", by=by)
    for model in (Secret, Credential, Account):
        keys = list(model.objects.values_list("pk", flat=True))
        for start in range(0, len(keys), BATCH_SIZE):
            with log_transaction():
                for row in model.objects.filter(pk__in=keys[start : start + BATCH_SIZE]):
                    if row.sealed:
                        sealed = keyring.seal(keyring.unseal(row.sealed, row.purpose), row.purpose)
                        model.objects.filter(pk=row.pk, sealed=row.sealed).update(sealed=sealed)
    for device in Authenticator.objects.all():
        secret = seal_totp(unseal_totp(device.data["secret"]))
        Authenticator.objects.filter(pk=device.pk).update(data={"secret": secret})


def replace_master_key(text: str, *, by: Actor) -> None:
    with log_transaction():
        require_no_running_process()
        record_event("keys.master_replaced", by=by)
        keyring.rewrap_keys(text)


def seal_totp(secret: str) -> str:
    return keyring.seal(secret.encode(), "totp").hex()


def unseal_totp(sealed: str) -> str:
    return keyring.unseal(bytes.fromhex(sealed), "totp").decode()
