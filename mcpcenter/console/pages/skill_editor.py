"""Writing a skill, step by step. The whole draft travels with the form, so nothing is saved until Save."""

from collections.abc import Iterator
from typing import Any

import msgspec
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _

from mcpcenter.actions import edits
from mcpcenter.actions.rows import Conflict
from mcpcenter.console.admin_base.model_admin import get_page_url
from mcpcenter.console.display.template_filters import can_run_again
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Session, Skill
from mcpcenter.models.skills import MAX_STEPS
from mcpcenter.policy.skill_expressions import FROM_KEY, INPUT_TYPES, SKILLS_SERVER, escape_literal, parse_typed_value
from mcpcenter.policy.tools.exposed_names import find_free_name, split_words
from mcpcenter.policy.types import Json, Outcome, ToolKind
from mcpcenter.queries.audit_log.session_timeline import load_timeline
from mcpcenter.queries.auth.permissions import Verb, has_permission, require_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.policy.catalogue import is_in_catalogue
from mcpcenter.queries.policy.tool_lookup import find_tool_by_either_name
from mcpcenter.queries.policy_snapshot import snapshot
from mcpcenter.queries.skills import list_skill_problems


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


class SkillEditor(ConsolePage):
    template = "console/skill.html"

    def get(self, request: HttpRequest, skill: Skill) -> HttpResponse:
        if not skill.pk:
            require_permission(self.actor, Verb.ADD, Skill)
            if request.method == "GET" and (session := request.GET.get("session", "")).isdecimal():
                self._take_session(skill, get_object_or_404(select_visible(self.actor, Session), pk=session[:18]))
        policy = snapshot.get_snapshot()
        names = [tool.exposed_name for tool in policy.tools if is_in_catalogue(tool) and not tool.server.local]
        return self.render(
            skill.name or _("New skill"),
            skill=skill,
            may_edit=(may_edit := has_permission(self.actor, Verb.CHANGE, skill)),
            flaws=list_skill_problems(skill, policy) if skill.pk else (),
            inputs=[
                (name, form, _shown(form.get("default", ""))) for name, form in {**skill.inputs, "": Json()}.items()
            ],
            steps=[self._step(step, policy) for step in skill.steps],
            tools=sorted(names) if may_edit else (),
            types=INPUT_TYPES,
            checks=skill.checks.all() if skill.pk else (),
        )

    def _take_session(self, skill: Skill, session: Session) -> None:
        for event in load_timeline(session, 0):
            if (
                event.outcome == Outcome.OK
                and event.record.get("type") == ToolKind.TOOL
                and event.server != SKILLS_SERVER
            ):
                arguments = event.record["arguments"] if can_run_again(event.record) else {}
                self._add_step(skill, event.server or "", event.tool or "", arguments)

    @staticmethod
    def _add_step(skill: Skill, server: str, tool: str, arguments: Json) -> None:
        stem, taken = (
            "_".join(split_words(tool))[:40].lstrip("0123456789_") or "step",
            {step["id"] for step in skill.steps},
        )
        its_id = find_free_name(stem, lambda name: name in taken, separator="_")
        written = {name: escape_literal(value) for name, value in arguments.items()}
        skill.steps = [*skill.steps, {"id": its_id, "server": server, "tool": tool, "arguments": written}][:MAX_STEPS]

    @staticmethod
    def _step(step: Json, policy: snapshot.CenterSnapshot) -> Json:
        tool, rows = policy.find_tool(ToolKind.TOOL, step["tool"], step["server"]), []
        properties = tool.definition.schema.properties if tool else {}
        for name in properties | step["arguments"]:
            form = form if isinstance(form := properties.get(name), dict) else {}
            value = step["arguments"].get(name, "")
            if isinstance(value, dict) and value.keys() == {FROM_KEY}:
                mode, text = FROM_KEY, _shown(value[FROM_KEY])
            elif name not in step["arguments"]:
                mode, text = "text" if form.get("type") == "string" else "json", ""
            else:  # An empty field leaves the argument out, so an empty text is shown in quotes.
                mode, text = (
                    ("text", value)
                    if value and isinstance(value, str)
                    else ("json", msgspec.json.encode(value).decode())
                )
            is_required = bool(tool and name in tool.definition.body.get("inputSchema", {}).get("required", ()))
            rows.append(
                {
                    "name": name,
                    "mode": mode,
                    "text": text,
                    "is_required": is_required,
                    "about": form.get("description", ""),
                }
            )
        return step | {"rows": rows, "grade": tool and tool.grade}

    def post(self, request: HttpRequest, skill: Skill) -> HttpResponse:
        require_permission(self.actor, Verb.CHANGE if skill.pk else Verb.ADD, skill)
        self._read(skill)
        if (removed := self.get_posted_text("remove")).isdecimal():
            skill.steps = [step for number, step in enumerate(skill.steps) if number != int(removed)]
        elif (raised := self.get_posted_text("raise")).isdecimal() and 0 < (at := int(raised)) < len(skill.steps):
            skill.steps.insert(at - 1, skill.steps.pop(at))
        elif "add" in request.POST and (name := self.get_posted_text("tool")):
            self._add_named(skill, name)
        elif "save" in request.POST:
            try:
                skill.changed_tools = []
                edits.save(skill, by=self.actor)
                messages.success(request, _("The skill is saved. Grant it to a role, like a tool."))
                return redirect(get_page_url(skill))
            except ValidationError as refusal:
                if isinstance(refusal, Conflict):  # The draft keeps its revision, so it can never replace theirs.
                    advice = _("This draft cannot be saved over theirs. Open the skill again, and repeat your changes.")
                    messages.error(request, advice)
                for field, texts in refusal.update_error_dict({}).items():
                    label = "".join(f"{each.verbose_name}: " for each in Skill._meta.fields if each.name == field)
                    messages.error(request, label + " ".join(ValidationError(texts).messages))
        return self.get(request, skill)

    def _add_named(self, skill: Skill, name: str) -> None:
        policy = snapshot.get_snapshot()
        try:
            tool = find_tool_by_either_name(policy, name, filter(is_in_catalogue, policy.tools))
            if tool is None or tool.skill:
                raise ValidationError(_('"%(name)s" does not exist.') % {"name": name})
        except ValidationError as refusal:
            messages.error(self.request, " ".join(refusal.messages))
        else:
            self._add_step(skill, tool.server.slug, tool.name, {})

    def _read(self, skill: Skill) -> None:
        def rows(*names: str) -> Iterator[tuple[str, ...]]:
            columns = (self.request.POST.getlist(name) for name in names)
            return (tuple(cell.replace("\r\n", "\n") for cell in row) for row in zip(*columns, strict=False))

        skill.name, skill.description, skill.output = (
            skill.name or self.get_posted_text("name"),
            self.get_posted_text("description"),
            self.get_posted_text("output"),
        )
        skill.revision = int(revision) if (revision := self.get_posted_text("revision")[:9]).isdecimal() else 0
        stored, skill.inputs, skill.steps = skill.inputs, {}, []
        for name, kind, about, default in rows("input", "input_type", "input_about", "input_default"):
            if name := name.strip():
                more = {
                    key: value for key, value in stored.get(name, {}).items() if key not in ("description", "default")
                }
                form = skill.inputs[name] = more | {"type": kind} | ({"description": about} if about else {})
                if default or stored.get(name, {}).get("default") == "":
                    form["default"] = parse_typed_value(default, kind)
        for number, (its_id, server, tool) in enumerate(rows("step", "step_server", "step_tool")):
            given = rows(f"argument_{number}", f"mode_{number}", f"value_{number}")
            arguments = {
                name: {FROM_KEY: text.strip()}
                if mode == FROM_KEY
                else text
                if mode == "text"
                else parse_typed_value(text)
                for name, mode, text in given
                if text
            }
            skill.steps.append({"id": its_id.strip(), "server": server, "tool": tool, "arguments": arguments})
