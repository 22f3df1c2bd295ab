"""This module changes a server's tools and their grades in memory, and then writes the changes together.

A policy file may grade a tool that discovery has not found yet. The row that holds such a grade is a placeholder.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from mcpcenter.actions.change_events import RowState, delete_rows, record_change, recorded_change
from mcpcenter.models import Server, Skill, Tool
from mcpcenter.policy.tools.names_for_hosts import build_exposed_name, split_words
from mcpcenter.policy.types import Grade, ToolKind
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.servers.tool_review import ANY_DEFINITION, is_turned_down

ToolKey = tuple[ToolKind, str]


class ChangedTool(NamedTuple):
    """This is a tool that a draft has changed. `before` is None if the draft has added it."""

    tool: Tool
    before: RowState | None


@dataclass(frozen=True, slots=True)
class ToolChanges:
    """These are the differences between a draft and the stored tools."""

    server: Server
    changed: list[ChangedTool]
    dropped: list[Tool]

    @property
    def is_empty(self) -> bool:
        return not self.changed and not self.dropped

    def write(self, verb: str, *, by: Actor) -> None:
        """Save the changes and log each as `verb`. Call this in the log transaction in which the draft was read."""
        delete_rows(self.dropped, by=by)
        for tool, _before in self.changed:
            tool.clean_fields(exclude=["server", "reviewed", "seen"])
            tool.revision += 1
        Tool.objects.bulk_create([tool for tool, before in self.changed if before is None], batch_size=500)
        for tool, before in self.changed:
            if before is not None:
                tool.save()
            record_change(verb, tool, before, tool.get_recorded_state(), by=by)
        self._flag_skills(by)

    def _flag_skills(self, by: Actor) -> None:
        """Flag each skill that uses a tool whose reviewed definition was replaced."""
        redefined = [
            tool for tool, before in self.changed if before and before["reviewed"] not in (None, tool.reviewed_id)
        ]
        if not redefined:
            return
        for skill in Skill.objects.all():
            used = {step["tool"] for step in skill.steps if step["server"] == self.server.slug}
            if names := {tool.exposed_name for tool in redefined if tool.name in used}:
                with recorded_change("flagged", skill, by=by):
                    skill.changed_tools = sorted(names.union(skill.changed_tools))


class ToolsDraft:
    """A draft holds one server's tools while they are changed in memory."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.tools = {get_tool_key(tool): tool for tool in server.tools.select_related("reviewed", "seen")}
        self._stored_states = {key: tool.get_recorded_state() for key, tool in self.tools.items()}
        self._taken_names: dict[ToolKind, set[str]] = {}
        self._dropped: list[Tool] = []

    def drop(self, placeholder: Tool) -> None:
        """Take a placeholder out of the draft, so that writing the changes deletes it."""
        self._dropped.append(self.tools.pop(get_tool_key(placeholder)))

    def get_or_add(self, kind: ToolKind, name: str) -> Tool:
        """Return the tool of this name. A new one gets a name for hosts that no other tool has."""
        if (kind, name) not in self.tools:
            taken = self._get_taken_names(kind)
            exposed_name = build_exposed_name(self.server.slug, name, taken)
            taken.add(exposed_name)
            self.tools[kind, name] = Tool(server=self.server, kind=kind.value, name=name, exposed_name=exposed_name)
        return self.tools[kind, name]

    def _get_taken_names(self, kind: ToolKind) -> set[str]:
        if kind not in self._taken_names:
            # `a-b` with `c` and `a` with `b_c` would collide, so read every name that begins with the same word.
            similar = Tool.objects.filter(kind=kind.value, exposed_name__startswith=split_words(self.server.slug)[0])
            self._taken_names[kind] = set(similar.values_list("exposed_name", flat=True))
        return self._taken_names[kind]

    def add_found(self, keys: Collection[ToolKey]) -> None:
        """Add the tools that are new. Each takes over the placeholder that stands under its name for hosts, if any."""
        new_keys = [key for key in keys if key not in self.tools]
        for kind, name in new_keys:
            tool = self.get_or_add(kind, name)
            exposed_key = (kind, tool.exposed_name)
            placeholder = self.tools.get(exposed_key)
            if placeholder and exposed_key not in keys and not was_found(placeholder):
                self.drop(placeholder)
                for field in ("grade", "expected", "refused", *Tool.editable_fields):
                    setattr(tool, field, getattr(placeholder, field))

    def find_changes(self) -> ToolChanges:
        changed = [
            ChangedTool(tool, self._stored_states.get(key))
            for key, tool in self.tools.items()
            if tool.get_recorded_state() != self._stored_states.get(key)
        ]
        return ToolChanges(self.server, changed, self._dropped)


def get_tool_key(tool: Tool) -> ToolKey:
    return ToolKind(tool.kind), tool.name


def was_found(tool: Tool) -> bool:
    """Return whether discovery has ever found the tool, which it has not for a placeholder."""
    return bool(tool.seen_id or tool.reviewed_id)


def turn_down(tool: Tool) -> None:
    """Keep a tool from everyone, and from patterns and suggestions, until someone grades it by name."""
    if not is_turned_down(tool):
        tool.grade = ""
        tool.refused = ANY_DEFINITION


def set_grade(tool: Tool, grade: str) -> None:
    """Set the tool's grade. It accepts the definition that was found only if that is the first or the expected one."""
    if grade and grade not in list(Grade):
        raise ValidationError({"grade": _('"%(grade)s" is not a grade.') % {"grade": grade}})
    if grade and is_turned_down(tool):
        tool.refused = ""
    tool.grade = str(grade)
    is_first_definition = not tool.expected and not tool.reviewed
    if grade and tool.seen and (is_first_definition or tool.expected == tool.seen_id):
        tool.reviewed = tool.seen
        tool.expected = ""
