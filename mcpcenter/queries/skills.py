"""This module finds what is wrong with a skill, and which skills use a server."""

from collections.abc import Iterable

from django.utils.translation import gettext as _

from mcpcenter import models
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.types import ToolKind, ToolState
from mcpcenter.queries.messages.tool_review import TOOL_STATE_LABELS


def list_skill_problems(skill: models.Skill, snapshot: policy.Snapshot) -> list[str]:
    """Return a message for each tool of the skill that has changed or is not active."""
    changed_text = _("%(tool)s has changed. Look at the skill, and save it.")
    problems = [changed_text % {"tool": name} for name in skill.changed_tools]
    for step in skill.steps:
        tool = snapshot.find_tool(ToolKind.TOOL, step["tool"], step["server"])
        state = tool.state if tool else ToolState.GONE
        if state is not ToolState.ACTIVE:
            values = {"step": step["id"], "tool": step["tool"], "state": TOOL_STATE_LABELS[state]}
            problems.append(_('The tool of step "%(step)s", %(tool)s, is %(state)s.') % values)
    return problems


def list_skill_ids_on_servers(server_slugs: Iterable[str]) -> list[int]:
    """Return the ids of the skills that have a step on any of these servers."""
    slugs = set(server_slugs)
    if not slugs:
        return []
    return [skill.pk for skill in models.Skill.objects.only("steps") if not slugs.isdisjoint(skill.servers)]
