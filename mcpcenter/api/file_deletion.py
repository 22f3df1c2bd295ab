"""Deleting a server's or a user's files along with it."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.fields import BooleanField
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.actions.servers.member_files import delete_with_files
from mcpcenter.api.viewsets import Editable

DELETE_FILES = OpenApiParameter("delete_files", bool, description="Also delete its files under `homes/`.")


class DeletesFiles(Editable):
    @extend_schema(parameters=[DELETE_FILES])
    def destroy(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return super().destroy(request, *args, **kwargs)

    def perform_destroy(self, instance: Any) -> None:
        if BooleanField().run_validation(self.request.query_params.get(DELETE_FILES.name, False)):
            delete_with_files(instance, by=self.actor)
        else:
            super().perform_destroy(instance)
