"""These serializers cover tokens, and the confirmation of the tool names in one."""

from typing import Any

from django.utils.translation import gettext_lazy as _
from rest_framework.fields import CharField, IntegerField

from mcpcenter.api.serializers.base import ConfirmNamesMixin, NamedRowField, ToolNamesSerializer
from mcpcenter.models import Token, User
from mcpcenter.models.tool_name_checks import ToolNamingModel
from mcpcenter.queries.policy.name_flags import collect_row_flags


class TokenSerializer(ToolNamesSerializer):
    """A token signs a host or a program in as its member. A host token can be narrowed to roles, servers or tools."""

    volatile_fields = ("flags", "state", "last_used_at", "token")
    read_only_advice = dict.fromkeys(("state", "revoked_at"), _("To revoke a token, use /api/v1/tokens/ID/revoke/."))

    member = NamedRowField(User, "username", required=False)
    state = CharField(read_only=True)
    token = CharField(read_only=True, required=False, help_text="Only in the reply that makes it.")

    class Meta:
        model = Token
        fields = [
            *("id", "member", "kind", "host", "name", "hint", "state", "roles", "servers", "tools"),
            *("wait_seconds", "search", "pinned", "flags"),
            *("created_at", "expires_at", "revoked_at", "last_used_at", "revision", "token"),
        ]

    def get_flags(self, row: ToolNamingModel) -> list[str]:
        if self.actor.sees_all:
            return super().get_flags(row)
        return [flag.text for _row, flag in collect_row_flags(row, self.actor)]


class ConfirmationSerializer(ConfirmNamesMixin):
    """This body confirms a token's tool names, which is the only change that a token can have."""

    revision = IntegerField(required=False, help_text="Send it back to be refused if the token has changed.")


class TokenConfirmationSerializer(TokenSerializer, ConfirmationSerializer):
    """This serializer takes a confirmation inside a whole token, so that one can be sent back as it was read."""

    default_read_only_advice = _("Revoke the token, and make a new one.")

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "confirm_names"]

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        for name in fields.keys() - ConfirmationSerializer().fields.keys():
            fields[name].read_only = True
        return fields
