"""What each host's session has subscribed to, kept so that it outlives a restart."""

import json
from datetime import timedelta

from django.utils.timezone import now

from mcpcenter.models import Subscription

KEPT_FOR = timedelta(days=30)


def of_session(session: str) -> set[str]:
    stored = Subscription.objects.filter(session=session).first()
    return set(json.loads(stored.uris)) if stored else set()


def keep(session: str, token_id: int, uris: set[str]) -> None:
    Subscription(session=session, token_id=token_id, uris=json.dumps(sorted(uris))).save()


def forget_old() -> None:
    Subscription.objects.filter(changed_at__lt=now() - KEPT_FOR).delete()
