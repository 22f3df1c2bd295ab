"""This module edits and runs checks, each of which tests a skill with example inputs."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from mcpcenter.calls.run_check import run_check
from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.model_admin import CenterAdmin
from mcpcenter.console.display.template_filters import format_badge
from mcpcenter.console.links import get_page_url
from mcpcenter.models import Check, CheckResult, Server
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.checks import format_check_result, select_latest_results

LOAD_TEST_FIELDS = ("rounds", "completion", "mean_seconds", "p95_seconds")


def run_check_and_report(request: HttpRequest, subject: Check | Server) -> None:
    """Run a check, or a server's basic check, and show its result on the next page."""
    actor = get_actor(request)
    result = run_check(subject, by=actor)
    level = messages.ERROR if result.fault else messages.SUCCESS
    messages.add_message(request, level, f"{subject}: {format_check_result(result, actor)}")


class CheckAdmin(CenterAdmin):
    """This admin shows a check's latest results above its form, with a button that runs it."""

    list_display = ["name", "skill", "account", "every_minutes", "status"]
    search_fields = ["name"]
    fields = ["name", "skill", "inputs", "expect", "account", "every_minutes", "load", *LOAD_TEST_FIELDS]
    conditional_fields = dict.fromkeys(LOAD_TEST_FIELDS, "load == true")
    change_form_outer_before_template = "console/check.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Check]:
        last_error = CheckResult.objects.filter(of=OuterRef("pk")).order_by("-pk").values("fault")[:1]
        checks: QuerySet[Check] = super().get_queryset(request)
        return checks.select_related("skill", "account").annotate(last_error=Subquery(last_error))

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        if check := context["original"]:
            actor = get_actor(request)
            results = select_latest_results(check)
            context["results"] = [(result, format_check_result(result, actor)) for result in results]
            context["may_run"] = has_permission(actor, Verb.RUN, check)
        return super().render_change_form(request, context, *args, **kwargs)

    def respond_after_save(self, request: HttpRequest, row: Check, response: HttpResponse) -> HttpResponse:
        return redirect(get_page_url(row))

    def get_urls(self) -> list[Any]:
        return [self.build_action_route("run", self._run), *super().get_urls()]

    def _run(self, request: HttpRequest, check: Check) -> HttpResponse:
        run_check_and_report(request, check)
        return redirect(get_page_url(check))

    @admin.display(description=_("last result"))
    def status(self, check: Any) -> str:
        if check.last_error is None:  # It has never run.
            return format_badge(None)
        return format_badge("failed" if check.last_error else "ok")
