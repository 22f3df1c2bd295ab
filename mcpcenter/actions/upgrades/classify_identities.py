"""Work out which stored links to providers' accounts cannot have been made by e-mail.

Release 0.1 did not note how a link was made, so the migration takes each for one by e-mail. An administrator must
confirm those that remain so.
"""

from audit.log import log_transaction
from audit.models import Event
from mcpcenter.actions.changes import format_subject
from mcpcenter.actions.people.users import end_sessions
from mcpcenter.actions.rows import write_row
from mcpcenter.models import Identity, Provider, User
from mcpcenter.queries.auth.actor import CENTER_ACTOR, Interface

Proof = Identity.Proof


def run() -> None:
    for identity in Identity.objects.filter(proof=Proof.EMAIL).select_related("member", "provider"):
        with log_transaction():
            identity.proof = _proof_of(identity)
            write_row(identity, by=CENTER_ACTOR)
            if identity.needs_confirming:
                end_sessions(identity.member, by=CENTER_ACTOR)


def _proof_of(identity: Identity) -> Identity.Proof:
    linked = Event.objects.filter(subject=format_subject(identity), kind="identity.added").order_by("seq").last()
    before = Event.objects.filter(seq=linked.seq - 1).first() if linked else None
    is_users_creation = before and before.kind == "user.added" and before.subject == format_subject(identity.member)
    if before and is_users_creation and before.record["door"] == Interface.CENTER:
        return Proof.NEW_USER
    # Feishu and DingTalk never gave a verified address.
    if identity.provider.kind != Provider.Kind.OIDC or (linked and not _had_address_since(identity.member, linked)):
        return Proof.CONFIRMED
    return Proof.EMAIL


def _had_address_since(user: User, moment: Event) -> bool:
    edits = Event.objects.filter(subject=format_subject(user), kind="user.changed", seq__gt=moment.seq)
    return bool(user.email) or any("email" in edit.record["before"] for edit in edits)
