"""Skills and checks."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from mcpcenter.calls.run_check import run_check
from mcpcenter.console.base import CenterAdmin, actor_of, page_of
from mcpcenter.console.pages.skill import SkillEditor
from mcpcenter.console.tags import badge
from mcpcenter.models import Check, CheckResult, Server, Skill
from mcpcenter.policy.skills import SKILLS
from mcpcenter.policy.words import Kind
from mcpcenter.queries import snapshot
from mcpcenter.queries.access import may
from mcpcenter.queries.checks import latest_results, result_text
from mcpcenter.queries.skills import flaws


class SkillAdmin(CenterAdmin):
    list_display = ["name", "description", "graded", "flag"]
    search_fields = ["name", "description"]

    def changeform_view(
        self, request: Any, object_id: Any = None, form_url: str = "", extra_context: Any = None
    ) -> Any:
        skill = self.row_or_404(request, object_id) if object_id else Skill()
        return SkillEditor.as_view(site=self.admin_site)(request, skill=skill)

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listed, policy = super().get_changelist_instance(request), snapshot.current()
        for skill in listed.result_list:
            skill.tool, skill.flaws = policy.find(Kind.TOOL, skill.name, SKILLS), flaws(skill, policy)
        return listed

    @admin.display(description=_("grade"))
    def graded(self, skill: Any) -> str:
        return badge(skill.tool and skill.tool.grade)

    @admin.display(description=_("flag"))
    def flag(self, skill: Any) -> str:
        return format_html('<span class="mc-alarm">{}</span>', " ".join(skill.flaws))


def run_and_tell(request: HttpRequest, subject: Check | Server) -> None:
    result = run_check(subject, by=actor_of(request))
    text = f"{subject}: {result_text(result, actor_of(request))}"
    messages.add_message(request, messages.ERROR if result.fault else messages.SUCCESS, text)


class CheckAdmin(CenterAdmin):
    list_display = ["name", "skill", "account", "every_minutes", "status"]
    search_fields = ["name"]
    fields = [
        *("name", "skill", "inputs", "expect", "account", "every_minutes"),
        *("load", "rounds", "completion", "mean_seconds", "p95_seconds"),
    ]
    conditional_fields = dict.fromkeys(fields[-4:], "load == true")
    change_form_outer_before_template = "console/check.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Check]:
        last = CheckResult.objects.filter(of=OuterRef("pk")).order_by("-pk").values("fault")[:1]
        checks: QuerySet[Check] = super().get_queryset(request)
        return checks.select_related("skill", "account").annotate(fault=Subquery(last))

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        if check := context["original"]:
            latest = latest_results(check)
            context["results"] = [(result, result_text(result, actor_of(request))) for result in latest]
            context["may_run"] = may(actor_of(request), "run", check)
        return super().render_change_form(request, context, *args, **kwargs)

    def after_saving(self, request: HttpRequest, row: Check, response: HttpResponse) -> HttpResponse:
        return redirect(page_of(row))

    def get_urls(self) -> list[Any]:
        return [self.verb_url("run", self._run), *super().get_urls()]

    def _run(self, request: HttpRequest, check: Check) -> HttpResponse:
        run_and_tell(request, check)
        return redirect(page_of(check))

    @admin.display(description=_("last result"))
    def status(self, check: Any) -> str:
        return badge(None if check.fault is None else "failed" if check.fault else "ok")
