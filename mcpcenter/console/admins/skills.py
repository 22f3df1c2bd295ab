"""Skills and checks."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from mcpcenter.calls.run_check import run_check
from mcpcenter.console.admin_base.model_admin import CenterAdmin, get_actor, get_page_url
from mcpcenter.console.display.template_filters import badge
from mcpcenter.console.pages.skill_editor import SkillEditor
from mcpcenter.models import Check, CheckResult, Server, Skill
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.types import ToolKind
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.checks import format_check_result, select_latest_results
from mcpcenter.queries.policy_snapshot import snapshot
from mcpcenter.queries.skills import list_skill_problems


class SkillAdmin(CenterAdmin):
    list_display = ["name", "description", "graded", "flag"]
    search_fields = ["name", "description"]

    def changeform_view(
        self, request: Any, object_id: Any = None, form_url: str = "", extra_context: Any = None
    ) -> Any:
        skill = self.row_or_404(request, object_id) if object_id else Skill()
        return SkillEditor.as_view(site=self.admin_site)(request, skill=skill)

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listed, policy = super().get_changelist_instance(request), snapshot.get_snapshot()
        for skill in listed.result_list:
            skill.tool, skill.flaws = (
                policy.find_tool(ToolKind.TOOL, skill.name, SKILLS_SERVER),
                list_skill_problems(skill, policy),
            )
        return listed

    @admin.display(description=_("grade"))
    def graded(self, skill: Any) -> str:
        return badge(skill.tool and skill.tool.grade)

    @admin.display(description=_("flag"))
    def flag(self, skill: Any) -> str:
        return format_html('<span class="mc-alarm">{}</span>', " ".join(skill.flaws))


def run_and_tell(request: HttpRequest, subject: Check | Server) -> None:
    result = run_check(subject, by=get_actor(request))
    text = f"{subject}: {format_check_result(result, get_actor(request))}"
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
            latest = select_latest_results(check)
            context["results"] = [(result, format_check_result(result, get_actor(request))) for result in latest]
            context["may_run"] = has_permission(get_actor(request), Verb.RUN, check)
        return super().render_change_form(request, context, *args, **kwargs)

    def respond_after_save(self, request: HttpRequest, row: Check, response: HttpResponse) -> HttpResponse:
        return redirect(get_page_url(row))

    def get_urls(self) -> list[Any]:
        return [self.build_action_route("run", self._run), *super().get_urls()]

    def _run(self, request: HttpRequest, check: Check) -> HttpResponse:
        run_and_tell(request, check)
        return redirect(get_page_url(check))

    @admin.display(description=_("last result"))
    def status(self, check: Any) -> str:
        return badge(None if check.fault is None else "failed" if check.fault else "ok")
