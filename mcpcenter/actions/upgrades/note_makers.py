"""This step reads from the log who made each stored sign-in link and each service account's token.

Release 0.1 noted that only in events. A link whose event is gone is deleted, because another is easily made. A token
whose event is gone counts as made by a command, because a service depends on it.
"""

from audit.log import log_transaction
from audit.models import Event
from mcpcenter.actions.change_events import format_subject
from mcpcenter.actions.people.tokens import store_maker
from mcpcenter.models import SignInLink, Token, User
from mcpcenter.models.users import TokenMaker
from mcpcenter.queries.auth.actor import Actor, Interface


def run() -> None:
    with log_transaction():
        # In the order of their making, so that a token can inherit the maker of the one that made it.
        for token in Token.objects.filter(member__kind=User.Kind.SERVICE, maker=None).order_by("pk"):
            _store_token_maker(token)
        for link in SignInLink.objects.exclude(user=None).filter(made_by=None):
            _store_link_maker(link)


def _store_token_maker(token: Token) -> None:
    event = _find_latest_event("token.added", token)
    if event is None or event.actor_id is None:
        return
    if actor := _find_actor(event):
        store_maker(token, by=actor)
    else:
        TokenMaker.objects.create(token=token, person=None)


def _store_link_maker(link: SignInLink) -> None:
    assert link.user
    event = _find_latest_event("user.link_made", link.user)
    if event and event.actor_id is None:
        return
    actor = _find_actor(event) if event else None
    if actor is None:
        link.delete()
        return
    link.made_by = actor.user
    link.made_with = actor.token
    link.save()


def _find_latest_event(kind: str, row: Token | User) -> Event | None:
    return Event.objects.filter(kind=kind, subject=format_subject(row)).order_by("seq").last()


def _find_actor(event: Event) -> Actor | None:
    """Return who caused the event, or None if that user has been deleted."""
    user = User.objects.filter(pk=event.actor_id or 0).first()
    token = Token.objects.filter(pk=event.token_id or 0).first()
    return Actor(Interface.API, user, token) if user else None
