"""This step works out which stored links to providers' accounts cannot have been made by e-mail.

Release 0.1 did not note how a link was made, so the migration takes each for one by e-mail. An administrator must
confirm those that remain so.
"""

from audit.log import log_transaction
from audit.models import Event
from mcpcenter.actions.change_events import format_subject
from mcpcenter.actions.people.users import end_sessions
from mcpcenter.actions.row_writes import write_row
from mcpcenter.models import Identity, Provider, User
from mcpcenter.queries.auth.actor import CENTER_ACTOR, Interface


def run() -> None:
    for identity in Identity.objects.filter(proof=Identity.Proof.EMAIL).select_related("member", "provider"):
        with log_transaction():
            identity.proof = _infer_proof(identity)
            write_row(identity, by=CENTER_ACTOR)
            if identity.needs_confirming:
                end_sessions(identity.member, by=CENTER_ACTOR)


def _infer_proof(identity: Identity) -> Identity.Proof:
    """Return how the link was made, as far as the log shows."""
    linked = Event.objects.filter(subject=format_subject(identity), kind="identity.added").order_by("seq").last()
    if linked and _follows_user_creation(linked, identity.member):
        return Identity.Proof.NEW_USER
    if identity.provider.kind != Provider.Kind.OIDC:  # Feishu and DingTalk never gave a verified address.
        return Identity.Proof.CONFIRMED
    if linked and not _had_address_since(identity.member, linked):
        return Identity.Proof.CONFIRMED
    return Identity.Proof.EMAIL


def _follows_user_creation(linked: Event, user: User) -> bool:
    """Return whether the center itself added the user just before this event, as a first sign-in does."""
    creation = Event.objects.filter(seq=linked.seq - 1, kind="user.added", subject=format_subject(user)).first()
    return creation is not None and creation.record["door"] == Interface.CENTER


def _had_address_since(user: User, event: Event) -> bool:
    """Return whether the user has had an e-mail address at any time since the event."""
    edits = Event.objects.filter(subject=format_subject(user), kind="user.changed", seq__gt=event.seq)
    return bool(user.email) or any("email" in edit.record["before"] for edit in edits)
