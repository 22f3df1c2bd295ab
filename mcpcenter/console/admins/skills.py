"""This module lists the skills, and opens each in the skill editor."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from mcpcenter.console.admin_base.model_admin import CenterAdmin
from mcpcenter.console.display.template_filters import format_badge
from mcpcenter.console.pages.skill_editor import SkillEditorPage
from mcpcenter.models import Skill
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.types import ToolKind
from mcpcenter.queries.policy_snapshot import snapshot
from mcpcenter.queries.skills import list_skill_problems


class SkillAdmin(CenterAdmin):
    """This admin lists each skill with its grade, and with any of its tools that have changed or gone."""

    list_display = ["name", "description", "grade_badge", "flag"]
    search_fields = ["name", "description"]

    def changeform_view(
        self, request: Any, object_id: Any = None, form_url: str = "", extra_context: Any = None
    ) -> Any:
        skill = self.get_row_or_404(request, object_id) if object_id else Skill()
        return SkillEditorPage.as_view(site=self.admin_site)(request, skill=skill)

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        policy = snapshot.get_snapshot()
        for skill in changelist.result_list:
            skill.tool = policy.find_tool(ToolKind.TOOL, skill.name, SKILLS_SERVER)
            skill.problems = list_skill_problems(skill, policy)
        return changelist

    @admin.display(description=_("grade"))
    def grade_badge(self, skill: Any) -> str:
        return format_badge(skill.tool and skill.tool.grade)

    @admin.display(description=_("flag"))
    def flag(self, skill: Any) -> str:
        return format_html('<span class="mc-alarm">{}</span>', " ".join(skill.problems))
