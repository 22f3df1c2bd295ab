"""This module shows the audit log as lists of events, changes, calls and sessions. None of them can be edited."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.utils import dateformat, timezone
from django.utils.text import Truncator, capfirst
from django.utils.translation import gettext_lazy as _
from unfold.paginator import InfinitePaginator

from audit.models import Event
from mcpcenter.actions.audit_log.kept_results import read_result
from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.list_filters import ActorFilter, validate_search
from mcpcenter.console.admin_base.model_admin import ReadOnlyAdmin
from mcpcenter.console.display.template_filters import format_badge, reveal_invisible_characters
from mcpcenter.console.forms.posted_values import parse_number
from mcpcenter.console.links import get_page_url
from mcpcenter.models import KeptResult, Session
from mcpcenter.queries.audit_log import search, stored_calls
from mcpcenter.queries.audit_log.credential_masking import mask_exposed_credentials
from mcpcenter.queries.audit_log.search_forms import CallSearchForm, EventSearchForm
from mcpcenter.queries.audit_log.session_timeline import MAX_TIMELINE_CALLS, find_session, get_call_place, load_timeline
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.messages.decisions import format_reason

# These are the keys of an event that its page shows.
EVENT_FIELD_LABELS = {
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
FINGERPRINT_FIELDS = ("seen", "reviewed", "expected", "refused")
MAX_RELATED_EVENTS = 50


def _shorten_value(value: Any) -> str:
    return "–" if value in (None, "", [], {}) else str(value)[:24]


def _format_decision(event: Event) -> str:
    """Return why a call was allowed, held or refused, or nothing for an event without a reason."""
    return format_reason(event.record["reason"], event.record.get("details")) if "reason" in event.record else ""


def _format_subject_cell(event: Event) -> str:
    subject = event.record.get("title") or event.record.get("name") or _format_decision(event)
    return reveal_invisible_characters(Truncator(subject).chars(80))


def _get_before_and_after(event: Event) -> tuple[dict[str, Any], dict[str, Any]]:
    return event.record.get("before") or {}, event.record.get("after") or {}


class AuditLogAdmin(ReadOnlyAdmin):
    """This admin is for rows that never change, so the history of each is its own page."""

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        return self.render_row(request, self.get_row_or_404(request, object_id))


class EventAdmin(AuditLogAdmin):
    """This admin searches events of every kind, newest first."""

    search_fields = ["body"]
    page_template = "console/event.html"
    last_heading = _("Outcome")

    def get_row_or_404(self, request: HttpRequest, object_id: str) -> Any:
        return mask_exposed_credentials([super().get_row_or_404(request, object_id)])[0]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        form = EventSearchForm(request.GET)
        is_valid = validate_search(request, form)
        page = self._search(request, form.cleaned_data) if is_valid else search.SearchPage([], None)
        rows = [
            (event, get_page_url(event), _format_subject_cell(event), self.format_last_cell(event))
            for event in page.events
        ]
        return self.render(
            request,
            "console/events.html",
            title=capfirst(self.opts.verbose_name_plural),
            form=form,
            before=page.before,
            last_heading=self.last_heading,
            rows=rows,
        )

    def _search(self, request: HttpRequest, criteria: dict[str, Any]) -> search.SearchPage:
        columns = {name: criteria[name] for name in ("subject", "ticket") if criteria[name]}
        events = self.get_queryset(request).filter(**columns)
        matching_events, _has_duplicates = self.get_search_results(request, events, criteria["q"])
        return search.search_events(matching_events, criteria["before"], self.list_per_page)

    def format_last_cell(self, event: Event) -> str:
        """Return what the list shows of an event under `last_heading`."""
        return format_badge(event.outcome)

    def build_row_context(self, request: HttpRequest, row: Event) -> dict[str, Any]:
        record: dict[str, Any] = row.record | {"approvers": ", ".join(row.record.get("approvers", ()))}
        facts = [(label, record[key]) for key, label in EVENT_FIELD_LABELS.items() if record.get(key) not in (None, "")]
        before, after = _get_before_and_after(row)
        context: dict[str, Any] = {
            "facts": facts,
            "why": _format_decision(row),
            "changes": [(field, before.get(field, ""), after.get(field, "")) for field in before | after],
        }
        if row.ticket:
            ticket_events = select_visible(get_actor(request), Event).filter(ticket=row.ticket)
            context["related"] = ticket_events.order_by("seq")[:MAX_RELATED_EVENTS]
        return context


class ChangeAdmin(EventAdmin):
    """This admin lists the events that changed a row, with the values before and after."""

    last_heading = _("Before → after")

    def format_last_cell(self, event: Event) -> str:
        before, after = _get_before_and_after(event)
        fields = [field for field in before if field in after and field not in FINGERPRINT_FIELDS]
        changes = (f"{field}: {_shorten_value(before[field])} → {_shorten_value(after[field])}" for field in fields)
        return reveal_invisible_characters(Truncator("; ".join(changes)).chars(100))


class CallAdmin(EventAdmin):
    """This admin searches the calls, and shows a call's stored result to those who may read it."""

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        form = CallSearchForm(request.GET)
        is_valid = validate_search(request, form)
        page = search.search_calls(get_actor(request), form.cleaned_data, self.list_per_page) if is_valid else None
        return self.render(request, "console/calls.html", title=_("Calls"), form=form, found=page)

    def build_row_context(self, request: HttpRequest, row: Event) -> dict[str, Any]:
        actor = get_actor(request)
        has_result = KeptResult.select_unexpired(row.closes).exists()
        return super().build_row_context(request, row) | {
            "started_at": stored_calls.find_start_time(row),
            "session": find_session(row, actor),
            "may_read": has_result and has_permission(actor, Verb.READ_RESULT, row),
        }

    def get_urls(self) -> list[Any]:
        return [self.build_action_route("result", self._read_result), *super().get_urls()]

    def _read_result(self, request: HttpRequest, call: Event) -> HttpResponse:
        return self.render_row(request, call, answer=read_result(call, by=get_actor(request)))


class SessionAdmin(AuditLogAdmin):
    """This admin lists hosts' sessions, and shows the calls of each in the order in which they were made."""

    list_display = ["began_at", "actor", "host", "calls", "tokens"]
    list_filter = [ActorFilter]
    ordering = ["-first_place"]
    sortable_by = ()  # The table is too long to sort, or to count.
    show_full_result_count = False
    paginator = InfinitePaginator
    page_template = "console/session.html"

    def build_row_context(self, request: HttpRequest, row: Session) -> dict[str, Any]:
        events = load_timeline(row, parse_number(request.GET.get("after", "")) or 0)
        call_places = [get_call_place(event) for event in events if event.outcome]
        is_full_page = len(call_places) == MAX_TIMELINE_CALLS
        return {"events": events, "after": max(call_places) if is_full_page else None}

    @admin.display(description=_("time"))
    def began_at(self, session: Session) -> str:
        return dateformat.format(timezone.localtime(session.began_at), "Y-m-d H:i:s")
