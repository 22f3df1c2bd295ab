"""This module edits a skill step by step. The whole draft travels with the form, so nothing is stored until Save."""

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _

from mcpcenter.actions import edits
from mcpcenter.actions.row_writes import Conflict
from mcpcenter.console.display.errors import format_error, show_error
from mcpcenter.console.display.template_filters import can_run_again
from mcpcenter.console.forms import skill_draft
from mcpcenter.console.forms.posted_values import parse_number
from mcpcenter.console.links import get_page_url
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Session, Skill
from mcpcenter.models.skills import MAX_STEPS
from mcpcenter.policy.skill_expressions import INPUT_TYPES, SKILLS_SERVER, escape_literal
from mcpcenter.policy.tools.names_for_hosts import find_free_name, split_words
from mcpcenter.policy.types import Json, Outcome, ToolKind
from mcpcenter.queries.audit_log.session_timeline import load_timeline
from mcpcenter.queries.auth.permissions import Verb, has_permission, require_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.policy.catalogue import is_in_catalogue
from mcpcenter.queries.policy.tool_lookup import find_tool_by_either_name
from mcpcenter.queries.policy_snapshot import snapshot
from mcpcenter.queries.skills import list_skill_problems


class SkillEditorPage(ConsolePage):
    """This page edits a new or a stored skill. With `?session=ID`, a new one starts from that session's calls."""

    template = "console/skill.html"

    def get(self, request: HttpRequest, skill: Skill) -> HttpResponse:
        if not skill.pk:
            require_permission(self.actor, Verb.ADD, Skill)
            session_id = parse_number(request.GET.get("session", ""))
            if request.method == "GET" and session_id is not None:
                _add_session_steps(skill, get_object_or_404(select_visible(self.actor, Session), pk=session_id))
        policy = snapshot.get_snapshot()
        may_edit = has_permission(self.actor, Verb.CHANGE, skill)
        tool_names = [tool.exposed_name for tool in policy.tools if is_in_catalogue(tool) and not tool.server.local]
        return self.render(
            skill.name or _("New skill"),
            skill=skill,
            may_edit=may_edit,
            problems=list_skill_problems(skill, policy) if skill.pk else (),
            inputs=skill_draft.build_input_rows(skill.inputs),
            steps=[skill_draft.build_step_context(step, policy) for step in skill.steps],
            tools=sorted(tool_names) if may_edit else (),
            types=INPUT_TYPES,
            checks=skill.checks.all() if skill.pk else (),
        )

    def post(self, request: HttpRequest, skill: Skill) -> HttpResponse:
        require_permission(self.actor, Verb.CHANGE if skill.pk else Verb.ADD, skill)
        self._read_draft(skill)
        index_to_remove = parse_number(self.get_posted_text("remove"))
        index_to_move_up = parse_number(self.get_posted_text("raise"))
        tool_name = self.get_posted_text("tool")
        if index_to_remove is not None:
            skill.steps = [step for index, step in enumerate(skill.steps) if index != index_to_remove]
        elif index_to_move_up and index_to_move_up < len(skill.steps):
            skill.steps.insert(index_to_move_up - 1, skill.steps.pop(index_to_move_up))
        elif "add" in request.POST and tool_name:
            self._add_tool_step(skill, tool_name)
        elif "save" in request.POST:
            return self._save(skill)
        return self.get(request, skill)

    def _read_draft(self, skill: Skill) -> None:
        """Set the skill's fields to the posted ones, without saving it. A stored skill keeps its name."""
        skill.name = skill.name or self.get_posted_text("name")
        skill.description = self.get_posted_text("description")
        skill.output = self.get_posted_text("output")
        skill.revision = parse_number(self.get_posted_text("revision"), max_digits=9) or 0
        skill.inputs = skill_draft.parse_inputs(self.request.POST, skill.inputs)
        skill.steps = skill_draft.parse_steps(self.request.POST)

    def _add_tool_step(self, skill: Skill, tool_name: str) -> None:
        policy = snapshot.get_snapshot()
        try:
            tool = find_tool_by_either_name(policy, tool_name, filter(is_in_catalogue, policy.tools))
        except ValidationError as error:
            show_error(self.request, error)
            return
        if tool is None or tool.skill:
            messages.error(self.request, _('"%(name)s" does not exist.') % {"name": tool_name})
        else:
            _add_step(skill, tool.server.slug, tool.name, {})

    def _save(self, skill: Skill) -> HttpResponse:
        skill.changed_tools = []  # A save accepts the changes to its tools.
        try:
            edits.save(skill, by=self.actor)
        except ValidationError as error:
            self._show_save_errors(error)
            return self.get(self.request, skill)
        messages.success(self.request, _("The skill is saved. Grant it to a role, like a tool."))
        return redirect(get_page_url(skill))

    def _show_save_errors(self, error: ValidationError) -> None:
        if isinstance(error, Conflict):  # The draft keeps its revision, so it can never replace theirs.
            advice = _("This draft cannot be saved over theirs. Open the skill again, and repeat your changes.")
            messages.error(self.request, advice)
        labels = {field.name: f"{field.verbose_name}: " for field in Skill._meta.fields}
        for field_name, field_errors in error.update_error_dict({}).items():
            messages.error(self.request, labels.get(field_name, "") + format_error(ValidationError(field_errors)))


def _add_session_steps(skill: Skill, session: Session) -> None:
    """Add a step for each tool call of the session that succeeded, with its arguments if they were recorded in full."""
    for event in load_timeline(session, 0):
        is_tool_call = event.record.get("type") == ToolKind.TOOL and event.server != SKILLS_SERVER
        if is_tool_call and event.outcome == Outcome.OK:
            arguments = event.record["arguments"] if can_run_again(event.record) else {}
            _add_step(skill, event.server or "", event.tool or "", arguments)


def _add_step(skill: Skill, server: str, tool: str, arguments: Json) -> None:
    """Append a step whose id is made from its tool's name, unless the skill has the most steps that it may have."""
    stem = "_".join(split_words(tool))[:40].lstrip("0123456789_") or "step"
    taken_ids = {step["id"] for step in skill.steps}
    new_step = {
        "id": find_free_name(stem, lambda name: name in taken_ids, separator="_"),
        "server": server,
        "tool": tool,
        "arguments": {name: escape_literal(value) for name, value in arguments.items()},
    }
    skill.steps = [*skill.steps, new_step][:MAX_STEPS]
