"""Skills as the tools that hosts see, and what is wrong with them."""

from collections.abc import Iterable

from django.utils.translation import gettext as _

from mcpcenter import models
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.types import ToolKind, ToolState
from mcpcenter.queries.messages import TOOL_STATE_LABELS


def list_skill_problems(row: models.Skill, snapshot: policy.Snapshot) -> list[str]:
    found = [_("%(tool)s has changed. Look at the skill, and save it.") % {"tool": tool} for tool in row.changed_tools]
    for step in row.steps:
        tool = snapshot.find_tool(ToolKind.TOOL, step["tool"], step["server"])
        if (state := tool.state if tool else ToolState.GONE) is not ToolState.ACTIVE:
            told = {"step": step["id"], "tool": step["tool"], "state": TOOL_STATE_LABELS[state]}
            found.append(_('The tool of step "%(step)s", %(tool)s, is %(state)s.') % told)
    return found


def list_skill_ids_on_servers(servers: Iterable[str]) -> list[int]:
    slugs = set(servers)
    return (
        [skill.pk for skill in models.Skill.objects.only("steps") if not slugs.isdisjoint(skill.servers)]
        if slugs
        else []
    )
