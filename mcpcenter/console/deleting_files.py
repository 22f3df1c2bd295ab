"""Offering to delete a server's or a user's files along with it."""

from typing import Any

from django.http import HttpRequest

from mcpcenter.actions.homes import delete_with_files
from mcpcenter.console.base import CenterAdmin, actor_of
from mcpcenter.queries.homes import files_of


class DeletesFiles(CenterAdmin):
    def render_delete_form(self, request: HttpRequest, context: Any) -> Any:
        return super().render_delete_form(request, context | {"has_files": bool(files_of(context["object"]))})

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        if request.POST.get("delete_files"):
            delete_with_files(obj, by=actor_of(request))
        else:
            super().delete_model(request, obj)
