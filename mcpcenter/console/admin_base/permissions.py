"""This module makes the admin ask the center's own permissions, in place of Django's."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.text import capfirst

from mcpcenter.console.actor import get_actor
from mcpcenter.console.forms.fields import LinesField, PairLinesField
from mcpcenter.models.base import PairsField, TextsField
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.auth.visibility import select_visible


class PermissionMixin:
    """This mixin limits a list, a form or an inline to the rows that the user may see, in its choices too."""

    model: Any

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return select_visible(get_actor(request), self.model)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return True

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permission(get_actor(request), Verb.LIST, self.model)

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permission(get_actor(request), Verb.ADD, self.model)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permission(get_actor(request), Verb.CHANGE, self.get_permission_subject(obj))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permission(get_actor(request), Verb.DELETE, self.get_permission_subject(obj))

    def get_permission_subject(self, obj: Any) -> Any:
        """Return the row that a permission is about, or the whole table if there is no row."""
        return obj or self.model

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if isinstance(db_field, TextsField | PairsField):
            field_class = LinesField if isinstance(db_field, TextsField) else PairLinesField
            return field_class(label=capfirst(db_field.verbose_name), help_text=db_field.help_text)
        if db_field.is_relation:
            kwargs["queryset"] = select_visible(get_actor(request), db_field.related_model)
        field = super().formfield_for_dbfield(db_field, request, **kwargs)  # type: ignore[misc]
        if field and db_field.is_relation:
            field.widget = field.widget.widget  # This leaves out the pop-ups that edit the other table.
        return field
