"""The credentials that were once stored in plain text, and need rotating."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.actions.credentials import exposures
from mcpcenter.api.filters import Filters
from mcpcenter.api.viewsets import Readable
from mcpcenter.models.exposures import Exposure
from mcpcenter.queries.credentials.exposures import format_rotation_advice


class ExposureSerializer(serializers.ModelSerializer[Exposure]):
    server = serializers.CharField(source="server_name")
    secret = serializers.CharField(source="secret_name", help_text="The stored secret that had this value, if any.")
    member = serializers.CharField(source="member_name", help_text="Whose own value it is. Empty for a shared one.")
    state = serializers.CharField(help_text="`open`, `rotated` or `dismissed`.")
    advice = serializers.SerializerMethodField()

    class Meta:
        model = Exposure
        fields = ["id", "server", "place", "secret", "member", "was_handed_out", "state", "advice"]

    def get_advice(self, exposure: Exposure) -> str:
        return format_rotation_advice(exposure)


class ExposureFilter(Filters):
    class Meta:
        model = Exposure
        fields = ["state"]


class Exposures(Readable):
    """Those whose `state` is `open` still need rotating. No value is ever shown."""

    model = Exposure
    serializer_class = ExposureSerializer
    filterset_class = ExposureFilter

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def dismiss(self, request: Request, pk: str) -> Response:
        """Stop asking for it to be rotated."""
        exposure = self.get_object()
        exposures.dismiss_exposure(exposure, by=self.actor)
        return self.present(exposure)
