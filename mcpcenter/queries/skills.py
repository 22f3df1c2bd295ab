"""Skills as the tools that hosts see, and what is wrong with them."""

from collections.abc import Iterable

from django.utils.translation import gettext as _

from mcpcenter import models
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.definition import Definition, digest
from mcpcenter.policy.skills import SKILLS, input_schema
from mcpcenter.policy.words import Grade, Kind, ToolState, highest
from mcpcenter.queries.wording import TOOL_STATES

SERVER = policy.Server(SKILLS)
PAGE_SIZE = 20_000


def load_skills(snapshot: policy.Snapshot) -> policy.Shelf:
    return policy.Shelf([_as_tool(row, snapshot) for row in models.Skill.objects.all()])


def _as_tool(row: models.Skill, snapshot: policy.Snapshot) -> policy.Tool:
    steps = tuple(
        policy.SkillStep(
            step["id"],
            f"{step['server']} {step['tool']}",
            snapshot.find(Kind.TOOL, step["tool"], step["server"]),
            step["arguments"],
        )
        for step in row.steps
    )
    grade = highest(Grade.LOW, *(step.tool.grade for step in steps if step.tool and step.tool.grade))
    body = {"name": row.name, "description": row.description, "inputSchema": input_schema(row.inputs)}
    return policy.Tool(
        id=-row.pk,
        server=SERVER,
        kind=Kind.TOOL,
        name=row.name,
        exposed_name=f"{SKILLS}_{row.name}",
        grade=grade,
        state=ToolState.ACTIVE,
        definition=Definition.within_limits(body),
        max_result_chars=PAGE_SIZE,
        skill=policy.Skill(steps, row.output, row.defaults, digest([row.inputs, row.steps, row.output])),
    )


def flaws(row: models.Skill, snapshot: policy.Snapshot) -> list[str]:
    found = [_("%(tool)s has changed. Look at the skill, and save it.") % {"tool": tool} for tool in row.changed_tools]
    for step in row.steps:
        tool = snapshot.find(Kind.TOOL, step["tool"], step["server"])
        if (state := tool.state if tool else ToolState.GONE) is not ToolState.ACTIVE:
            told = {"step": step["id"], "tool": step["tool"], "state": TOOL_STATES[state]}
            found.append(_('The tool of step "%(step)s", %(tool)s, is %(state)s.') % told)
    return found


def on_servers(servers: Iterable[str]) -> list[int]:
    slugs = set(servers)
    return (
        [skill.pk for skill in models.Skill.objects.only("steps") if not slugs.isdisjoint(skill.servers)]
        if slugs
        else []
    )
