"""Offering to delete a server's or a user's files along with it."""

from typing import Any

from django.http import HttpRequest

from mcpcenter.actions.servers.member_files import delete_with_files
from mcpcenter.console.admin_base.model_admin import CenterAdmin, get_actor
from mcpcenter.queries.servers.home_folders import list_folders


class DeletesFiles(CenterAdmin):
    def render_delete_form(self, request: HttpRequest, context: Any) -> Any:
        return super().render_delete_form(request, context | {"has_files": bool(list_folders(context["object"]))})

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        if request.POST.get("delete_files"):
            delete_with_files(obj, by=get_actor(request))
        else:
            super().delete_model(request, obj)
