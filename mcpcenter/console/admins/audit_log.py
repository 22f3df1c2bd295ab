"""The audit log, which can only be read."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.utils import dateformat, timezone
from django.utils.text import Truncator, capfirst
from django.utils.translation import gettext_lazy as _
from unfold.paginator import InfinitePaginator

from audit.models import Event
from mcpcenter.actions.calls.results import read_result
from mcpcenter.console.admin_base.list_filters import ActorFilter, is_valid_query
from mcpcenter.console.admin_base.model_admin import ShownAdmin, get_actor, get_page_url
from mcpcenter.console.display.template_filters import badge, revealed
from mcpcenter.models import KeptResult, Session
from mcpcenter.queries.audit_log import search, stored_calls
from mcpcenter.queries.audit_log.credential_masking import mask_exposed_credentials
from mcpcenter.queries.audit_log.search_forms import CallSearchForm, EventSearchForm
from mcpcenter.queries.audit_log.session_timeline import MAX_TIMELINE_CALLS, find_session, get_call_place, load_timeline
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.messages import format_reason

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
    return format_reason(event.record["reason"], event.record.get("details")) if "reason" in event.record else ""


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
        return mask_exposed_credentials([super().row_or_404(request, object_id)])[0]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        form, found = EventSearchForm(request.GET), search.SearchPage([], None)
        if is_valid_query(request, form):
            given = form.cleaned_data
            events = self.get_queryset(request).filter(
                **{key: given[key] for key in ("subject", "ticket") if given[key]}
            )
            matching, _has_repeats = self.get_search_results(request, events, given["q"])
            found = search.search_events(matching, given["before"], self.list_per_page)
        return self.render(
            request,
            "console/events.html",
            title=capfirst(self.opts.verbose_name_plural),
            form=form,
            before=found.before,
            last_heading=self.last_heading,
            rows=[(event, get_page_url(event), _about(event), self.last_cell(event)) for event in found.events],
        )

    def last_cell(self, event: Event) -> str:
        return badge(event.outcome)

    def page_context(self, request: HttpRequest, row: Event) -> dict[str, Any]:
        record: dict[str, Any] = row.record | {"approvers": ", ".join(row.record.get("approvers", ()))}
        before, after = record.get("before") or {}, record.get("after") or {}
        related = (
            select_visible(get_actor(request), Event).filter(ticket=row.ticket).order_by("seq")[:50]
            if row.ticket
            else ()
        )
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
        form = CallSearchForm(request.GET)
        is_valid = is_valid_query(request, form)
        found = search.search_calls(get_actor(request), form.cleaned_data, self.list_per_page) if is_valid else None
        return self.render(request, "console/calls.html", title=_("Calls"), form=form, found=found)

    def page_context(self, request: HttpRequest, row: Event) -> dict[str, Any]:
        is_kept = KeptResult.select_unexpired(row.closes).exists()
        return super().page_context(request, row) | {
            "started_at": stored_calls.find_start_time(row),
            "session": find_session(row, get_actor(request)),
            "may_read": is_kept and has_permission(get_actor(request), Verb.READ_RESULT, row),
            "answer": getattr(request, "answer", None),
        }

    def get_urls(self) -> list[Any]:
        return [self.build_action_route("result", self._read_result), *super().get_urls()]

    def _read_result(self, request: Any, call: Event) -> HttpResponse:
        request.answer = read_result(call, by=get_actor(request))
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
        events = load_timeline(row, int(after[:18]) if after.isdecimal() else 0)
        calls = [get_call_place(event) for event in events if event.outcome]
        return {"events": events, "after": max(calls) if len(calls) == MAX_TIMELINE_CALLS else None}

    @admin.display(description=_("time"))
    def began_at(self, session: Session) -> str:
        return dateformat.format(timezone.localtime(session.began_at), "Y-m-d H:i:s")
