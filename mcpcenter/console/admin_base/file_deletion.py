"""This module offers to delete a server's or a user's files along with it."""

from typing import Any

from django.http import HttpRequest

from mcpcenter.actions.servers.member_files import delete_with_files
from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.model_admin import CenterAdmin
from mcpcenter.queries.servers.home_folders import list_folders


class FileDeletionAdmin(CenterAdmin):
    """This admin's delete page has a box to tick for the row's files, if it has any."""

    def render_delete_form(self, request: HttpRequest, context: Any) -> Any:
        has_files = bool(list_folders(context["object"]))
        return super().render_delete_form(request, context | {"has_files": has_files})

    def delete_row(self, request: HttpRequest, row: Any) -> None:
        if request.POST.get("delete_files"):
            delete_with_files(row, by=get_actor(request))
        else:
            super().delete_row(request, row)
