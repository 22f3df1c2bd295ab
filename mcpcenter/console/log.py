"""The audit log, which can only be read."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.utils import dateformat, timezone
from django.utils.text import Truncator, capfirst
from django.utils.translation import gettext_lazy as _
from unfold.paginator import InfinitePaginator

from audit.models import Event
from mcpcenter.actions.results import read_result
from mcpcenter.console.base import ShownAdmin, actor_of, page_of
from mcpcenter.console.list_parameters import ActorFilter, is_valid_query
from mcpcenter.console.tags import badge, revealed
from mcpcenter.models import KeptResult, Session
from mcpcenter.queries import recorded, search
from mcpcenter.queries.access import may, visible
from mcpcenter.queries.exposures import hide_exposed
from mcpcenter.queries.sessions import MOST_SHOWN, place_of, session_of, timeline
from mcpcenter.queries.wording import reason_text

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
    "skill": _("Skill"),
    "step": _("Step id"),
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
FINGERPRINTS = ("seen", "reviewed", "expected", "refused")


def _brief(value: Any) -> str:
    return "–" if value in (None, "", [], {}) else str(value)[:24]


def _why(event: Event) -> str:
    return reason_text(event.record["reason"], event.record.get("details")) if "reason" in event.record else ""


def _about(event: Event) -> str:
    return revealed(Truncator(event.record.get("title") or event.record.get("name") or _why(event)).chars(80))


class LogAdmin(ShownAdmin):
    """A table whose rows have no history but themselves."""

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        return self.show(request, self.row_or_404(request, object_id))


class EventAdmin(LogAdmin):
    search_fields = ["body"]
    page_template = "console/event.html"
    last_heading = _("Outcome")

    def row_or_404(self, request: HttpRequest, object_id: str) -> Any:
        return hide_exposed([super().row_or_404(request, object_id)])[0]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        form, found = search.EventCriteria(request.GET), search.Found([], None)
        if is_valid_query(request, form):
            given = form.cleaned_data
            events = self.get_queryset(request).filter(
                **{key: given[key] for key in ("subject", "ticket") if given[key]}
            )
            matching, _has_repeats = self.get_search_results(request, events, given["q"])
            found = search.page_of_events(matching, given["before"], self.list_per_page)
        return self.render(
            request,
            "console/events.html",
            title=capfirst(self.opts.verbose_name_plural),
            form=form,
            before=found.before,
            last_heading=self.last_heading,
            rows=[(event, page_of(event), _about(event), self.last_cell(event)) for event in found.events],
        )

    def last_cell(self, event: Event) -> str:
        return badge(event.outcome)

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


class ChangeAdmin(EventAdmin):
    last_heading = _("Before → after")

    def last_cell(self, event: Event) -> str:
        before, after = event.record.get("before") or {}, event.record.get("after") or {}
        told = [field for field in before if field in after and field not in FINGERPRINTS]
        changed = (f"{field}: {_brief(before[field])} → {_brief(after[field])}" for field in told)
        return revealed(Truncator("; ".join(changed)).chars(100))


class CallAdmin(EventAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        form = search.Criteria(request.GET)
        is_valid = is_valid_query(request, form)
        found = search.page(actor_of(request), form.cleaned_data, self.list_per_page) if is_valid else None
        return self.render(request, "console/calls.html", title=_("Calls"), form=form, found=found)

    def page_context(self, request: HttpRequest, row: Event) -> dict[str, Any]:
        is_kept = KeptResult.unexpired(row.closes).exists()
        return super().page_context(request, row) | {
            "started_at": recorded.started_at(row),
            "session": session_of(row, actor_of(request)),
            "may_read": is_kept and may(actor_of(request), "read_result", row),
            "answer": getattr(request, "answer", None),
        }

    def get_urls(self) -> list[Any]:
        return [self.verb_url("result", self._read_result), *super().get_urls()]

    def _read_result(self, request: Any, call: Event) -> HttpResponse:
        request.answer = read_result(call, by=actor_of(request))
        return self.show(request, call)


class SessionAdmin(LogAdmin):
    list_display = ["began_at", "actor", "host", "calls", "tokens"]
    list_filter = [ActorFilter]
    ordering = ["-first_place"]
    sortable_by = ()  # It is too long to sort, or to count.
    show_full_result_count = False
    paginator = InfinitePaginator
    page_template = "console/session.html"

    def page_context(self, request: HttpRequest, row: Session) -> dict[str, Any]:
        after = request.GET.get("after", "")
        events = timeline(row, int(after[:18]) if after.isdecimal() else 0)
        calls = [place_of(event) for event in events if event.outcome]
        return {"events": events, "after": max(calls) if len(calls) == MOST_SHOWN else None}

    @admin.display(description=_("time"))
    def began_at(self, session: Session) -> str:
        return dateformat.format(timezone.localtime(session.began_at), "Y-m-d H:i:s")
