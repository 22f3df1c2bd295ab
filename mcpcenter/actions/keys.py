"""Rotating the keys. Old ones are kept, wrapped, because old events and archives verify by them."""

from allauth.mfa.models import Authenticator

from audit import keyring
from audit.log import recording
from mcpcenter.actions.changes import record
from mcpcenter.actions.leases import require_no_running_process
from mcpcenter.models import Account, Credential, Secret
from mcpcenter.models.base import EVERYTHING
from mcpcenter.queries.actor import Actor

AT_ONCE = 100


def rotate(*, by: Actor) -> None:
    with recording() as log:
        keyring.add_keys()
        log.changed_parts.add(EVERYTHING)  # By which every process learns of them.
        record("keys.rotated", by=by)
    for model in (Secret, Credential, Account):
        keys = list(model.objects.values_list("pk", flat=True))
        for start in range(0, len(keys), AT_ONCE):
            with recording():
                for row in model.objects.filter(pk__in=keys[start : start + AT_ONCE]):
                    if row.sealed:
                        sealed = keyring.seal(keyring.unseal(row.sealed, row.purpose), row.purpose)
                        model.objects.filter(pk=row.pk, sealed=row.sealed).update(sealed=sealed)
    for device in Authenticator.objects.all():
        secret = seal_totp(unseal_totp(device.data["secret"]))
        Authenticator.objects.filter(pk=device.pk).update(data={"secret": secret})


def replace_master(text: str, *, by: Actor) -> None:
    with recording():
        require_no_running_process()
        record("keys.master_replaced", by=by)
        keyring.rewrap(text)


def seal_totp(secret: str) -> str:
    return keyring.seal(secret.encode(), "totp").hex()


def unseal_totp(sealed: str) -> str:
    return keyring.unseal(bytes.fromhex(sealed), "totp").decode()
