"""This view reads and changes the center's own settings, among them its emergency stop."""

from mcpcenter.api.serializers.center_settings import CenterSerializer
from mcpcenter.api.viewsets import UpdateViewSet
from mcpcenter.models import Controls


class CenterViewSet(UpdateViewSet):
    """These are the center's own settings. `{"stopped": true}` is the emergency stop of the whole center."""

    model = Controls
    serializer_class = CenterSerializer

    def get_object(self) -> Controls:
        controls: Controls = self.get_queryset().get()
        return controls
