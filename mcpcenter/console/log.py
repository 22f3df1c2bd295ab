"""The audit log, which can only be read."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import dateformat, timezone
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _
from unfold.paginator import InfinitePaginator

from audit.models import Event
from mcpcenter.console.base import ShownAdmin, actor_of
from mcpcenter.console.tags import badge, revealed
from mcpcenter.models.base import GRADES
from mcpcenter.queries.access import visible
from mcpcenter.queries.wording import OUTCOMES, reason_text

SHOWN_FIELDS = {
    "actor": _("Member"),
    "title": _("Subject"),
    "token": _("Token"),
    "door": _("Door"),
    "source": _("Source address"),
    "host": _("Host"),
    "host_version": _("Host version"),
    "session": _("Session"),
    "trace_id": _("Trace id"),
    "server": _("Server"),
    "tool": _("Tool"),
    "approvers": _("Approvers"),
    "note": _("Reason given"),
    "cause": _("Cause"),
    "duration_ms": _("Duration (ms)"),
    "result_size": _("Result size (bytes)"),
    "summary": _("Result begins"),
    "result_tokens": _("Result tokens (estimated)"),
    "pages": _("Pages"),
    "suspect": _("Reads as instructions"),
    "repeats": _("Repeats in that minute"),
}


def choice_filter(column: str, heading: Any, choices: Any) -> type[admin.SimpleListFilter]:
    """The admin's own filter would read the whole log to learn its choices."""

    class Filter(admin.SimpleListFilter):
        title, parameter_name = heading, column

        def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
            return choices

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            return queryset.filter(**{column: self.value()}) if self.value() else queryset

    return Filter


def _why(event: Event) -> str:
    return reason_text(event.record["reason"], event.record.get("details")) if "reason" in event.record else ""


class EventAdmin(ShownAdmin):
    list_display = ["time", "kind", "actor", "about", "result"]
    search_fields = ["body"]
    ordering = ["-seq"]
    sortable_by = ()
    paginator = InfinitePaginator
    page_template = "console/event.html"

    def page_context(self, request: HttpRequest, row: Event) -> dict[str, Any]:
        record: dict[str, Any] = row.record | {"approvers": ", ".join(row.record.get("approvers", ()))}
        before, after = record.get("before") or {}, record.get("after") or {}
        related = visible(actor_of(request), Event).filter(ticket=row.ticket).order_by("seq")[:50] if row.ticket else ()
        return {
            "facts": [(label, record[key]) for key, label in SHOWN_FIELDS.items() if record.get(key) not in (None, "")],
            "why": _why(row),
            "changes": [(field, before.get(field, ""), after.get(field, "")) for field in before | after],
            "related": related,
        }

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        return self.show(request, self.row_or_404(request, object_id))

    @admin.display(description=_("time"))
    def time(self, event: Event) -> str:
        return dateformat.format(timezone.localtime(event.at), "Y-m-d H:i:s")

    @admin.display(description=_("about"))
    def about(self, event: Event) -> str:
        return revealed(Truncator(event.record.get("title") or event.record.get("name") or _why(event)).chars(80))

    @admin.display(description=_("outcome"))
    def result(self, event: Event) -> str:
        return badge(event.outcome)


class CallAdmin(EventAdmin):
    list_display = ["time", "actor", "host", "about", "graded", "result", "duration_ms", "in_short"]
    list_filter = [
        choice_filter("outcome", _("outcome"), list(OUTCOMES.items())),
        choice_filter("grade", _("grade"), GRADES),
    ]

    @admin.display(description=_("grade"))
    def graded(self, event: Event) -> str:
        return badge(event.grade)

    @admin.display(description=_("summary"))
    def in_short(self, event: Event) -> str:
        return revealed(Truncator(event.record["summary"] if "summary" in event.record else _why(event)).chars(60))
