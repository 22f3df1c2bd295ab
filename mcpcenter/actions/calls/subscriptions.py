"""This module stores the resources that each host's session has subscribed to, so that they outlive a restart."""

import json
from datetime import timedelta

from django.utils.timezone import now

from mcpcenter.models import Subscription

RETENTION_PERIOD = timedelta(days=30)


def load_subscriptions(session: str) -> set[str]:
    """Return the URIs that the session has subscribed to."""
    stored = Subscription.objects.filter(session=session).first()
    return set(json.loads(stored.uris)) if stored else set()


def save_subscriptions(session: str, token_id: int, uris: set[str]) -> None:
    Subscription(session=session, token_id=token_id, uris=json.dumps(sorted(uris))).save()


def delete_old_subscriptions() -> None:
    Subscription.objects.filter(changed_at__lt=now() - RETENTION_PERIOD).delete()
