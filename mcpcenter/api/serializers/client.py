"""These serializers parse what the client program on a member's machine posts."""

from rest_framework.fields import BooleanField, CharField, DictField, ListField

from mcpcenter.api.serializers.base import StrictSerializer
from mcpcenter.upstream.catalog import MAX_LIST_ITEMS


class SignInCodeSerializer(StrictSerializer):
    """This body holds the code from the browser's sign-in, and the verifier which proves that this client began it."""

    code = CharField()
    verifier = CharField()


class HostTokenSerializer(StrictSerializer):
    """This body names the host that a new token is for. The name is blank for the token of local servers."""

    host = CharField(allow_blank=True)


class ToolReportSerializer(StrictSerializer):
    """This body holds the tools that a member's copy of a local server offers."""

    tools = ListField(child=DictField(), max_length=MAX_LIST_ITEMS)
    replace = BooleanField(default=False)
