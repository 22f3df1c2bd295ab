"""This serializer covers the center's own settings."""

from mcpcenter.api.serializers.base import RowSerializer
from mcpcenter.models import Controls


class CenterSerializer(RowSerializer):
    """These settings apply to the whole center. `stopped` is its emergency stop."""

    class Meta:
        model = Controls
        fields = ["stopped", "max_pending", "revision"]
