"""These serializers cover users, their sign-in links and the providers with which they sign in."""

from rest_framework.fields import CharField

from mcpcenter.api.serializers.base import NamedRowField, RowSerializer, StrictSerializer
from mcpcenter.models import Provider, User


class UserSerializer(RowSerializer):
    """A user is a person or a service account."""

    owner = NamedRowField(User, "username", required=False, allow_null=True)

    class Meta:
        model = User
        fields = [
            *("id", "username", "name", "email", "chat_ids", "kind", "is_admin", "is_auditor", "relays"),
            *("owner", "language", "time_zone", "vouched_until", "is_active", "stopped", "revision"),
        ]


class LinkSerializer(StrictSerializer):
    """With this one-time link, a user chooses a password and signs in."""

    link = CharField()


class ProviderSerializer(RowSerializer):
    """A provider is a service with which people sign in. Register `redirect_uri` with it."""

    redirect_uri = CharField(read_only=True)

    class Meta:
        model = Provider
        fields = [
            *("name", "title", "kind", "url", "client_id", "client_secret", "redirect_uri"),
            *("scope", "groups_claim", "groups", "groups_invite", "link_by_email", "revision"),
        ]
