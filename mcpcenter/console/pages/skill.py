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
from mcpcenter.console.base import page_of
from mcpcenter.console.pages.base import Page
from mcpcenter.console.tags import can_run_again
from mcpcenter.models import Session, Skill
from mcpcenter.models.skills import MOST_STEPS
from mcpcenter.policy.names import numbered, words
from mcpcenter.policy.skills import FROM, SKILLS, TYPES, literal, typed
from mcpcenter.policy.words import Json, Kind, Outcome
from mcpcenter.queries import snapshot
from mcpcenter.queries.access import may, require, visible
from mcpcenter.queries.catalogue import is_listed
from mcpcenter.queries.names import find_by_either_name
from mcpcenter.queries.sessions import timeline
from mcpcenter.queries.skills import flaws


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


class SkillEditor(Page):
    template = "console/skill.html"

    def get(self, request: HttpRequest, skill: Skill) -> HttpResponse:
        if not skill.pk:
            require(self.actor, "add", Skill)
            if request.method == "GET" and (session := request.GET.get("session", "")).isdecimal():
                self._take_session(skill, get_object_or_404(visible(self.actor, Session), pk=session[:18]))
        policy = snapshot.current()
        names = [tool.exposed_name for tool in policy.tools if is_listed(tool) and not tool.server.local]
        return self.render(
            skill.name or _("New skill"),
            skill=skill,
            may_edit=(may_edit := may(self.actor, "change", skill)),
            flaws=flaws(skill, policy) if skill.pk else (),
            inputs=[
                (name, form, _shown(form.get("default", ""))) for name, form in {**skill.inputs, "": Json()}.items()
            ],
            steps=[self._step(step, policy) for step in skill.steps],
            tools=sorted(names) if may_edit else (),
            types=TYPES,
            checks=skill.checks.all() if skill.pk else (),
        )

    def _take_session(self, skill: Skill, session: Session) -> None:
        for event in timeline(session, 0):
            if event.outcome == Outcome.OK and event.record.get("type") == Kind.TOOL and event.server != SKILLS:
                arguments = event.record["arguments"] if can_run_again(event.record) else {}
                self._add_step(skill, event.server or "", event.tool or "", arguments)

    @staticmethod
    def _add_step(skill: Skill, server: str, tool: str, arguments: Json) -> None:
        stem, taken = "_".join(words(tool))[:40].lstrip("0123456789_") or "step", {step["id"] for step in skill.steps}
        its_id = numbered(stem, lambda name: name in taken, joint="_")
        written = {name: literal(value) for name, value in arguments.items()}
        skill.steps = [*skill.steps, {"id": its_id, "server": server, "tool": tool, "arguments": written}][:MOST_STEPS]

    @staticmethod
    def _step(step: Json, policy: snapshot.Snapshot) -> Json:
        tool, rows = policy.find(Kind.TOOL, step["tool"], step["server"]), []
        properties = tool.definition.schema.properties if tool else {}
        for name in properties | step["arguments"]:
            form = form if isinstance(form := properties.get(name), dict) else {}
            value = step["arguments"].get(name, "")
            if isinstance(value, dict) and value.keys() == {FROM}:
                mode, text = FROM, _shown(value[FROM])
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
        require(self.actor, "change" if skill.pk else "add", skill)
        self._read(skill)
        if (removed := self.typed("remove")).isdecimal():
            skill.steps = [step for number, step in enumerate(skill.steps) if number != int(removed)]
        elif (raised := self.typed("raise")).isdecimal() and 0 < (at := int(raised)) < len(skill.steps):
            skill.steps.insert(at - 1, skill.steps.pop(at))
        elif "add" in request.POST and (name := self.typed("tool")):
            self._add_named(skill, name)
        elif "save" in request.POST:
            try:
                skill.changed_tools = []
                edits.save(skill, by=self.actor)
                messages.success(request, _("The skill is saved. Grant it to a role, like a tool."))
                return redirect(page_of(skill))
            except ValidationError as refusal:
                if isinstance(refusal, Conflict):  # The draft keeps its revision, so it can never replace theirs.
                    advice = _("This draft cannot be saved over theirs. Open the skill again, and repeat your changes.")
                    messages.error(request, advice)
                for field, texts in refusal.update_error_dict({}).items():
                    label = "".join(f"{each.verbose_name}: " for each in Skill._meta.fields if each.name == field)
                    messages.error(request, label + " ".join(ValidationError(texts).messages))
        return self.get(request, skill)

    def _add_named(self, skill: Skill, name: str) -> None:
        policy = snapshot.current()
        try:
            tool = find_by_either_name(policy, name, filter(is_listed, policy.tools))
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
            skill.name or self.typed("name"),
            self.typed("description"),
            self.typed("output"),
        )
        skill.revision = int(revision) if (revision := self.typed("revision")[:9]).isdecimal() else 0
        stored, skill.inputs, skill.steps = skill.inputs, {}, []
        for name, kind, about, default in rows("input", "input_type", "input_about", "input_default"):
            if name := name.strip():
                more = {
                    key: value for key, value in stored.get(name, {}).items() if key not in ("description", "default")
                }
                form = skill.inputs[name] = more | {"type": kind} | ({"description": about} if about else {})
                if default or stored.get(name, {}).get("default") == "":
                    form["default"] = typed(default, kind)
        for number, (its_id, server, tool) in enumerate(rows("step", "step_server", "step_tool")):
            given = rows(f"argument_{number}", f"mode_{number}", f"value_{number}")
            arguments = {
                name: {FROM: text.strip()} if mode == FROM else text if mode == "text" else typed(text)
                for name, mode, text in given
                if text
            }
            skill.steps.append({"id": its_id.strip(), "server": server, "tool": tool, "arguments": arguments})
