"""This module deletes a server's or a user's files along with it, if the request asks for that."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.actions.servers.member_files import delete_with_files
from mcpcenter.api.strict_query_view import is_flag_set
from mcpcenter.api.viewsets import EditViewSet

DELETE_FILES_PARAMETER = OpenApiParameter("delete_files", bool, description="Also delete its files under `homes/`.")


class FileDeletionViewSet(EditViewSet):
    """This view set takes `?delete_files=true` when a row is deleted."""

    @extend_schema(parameters=[DELETE_FILES_PARAMETER])
    def destroy(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return super().destroy(request, *args, **kwargs)

    def perform_destroy(self, instance: Any) -> None:
        if is_flag_set(self.request, DELETE_FILES_PARAMETER):
            delete_with_files(instance, by=self.actor)
        else:
            super().perform_destroy(instance)
