"""Skills as the tools that hosts see, and what is wrong with them."""

from collections.abc import Iterable

from django.utils.translation import gettext as _

from mcpcenter import models
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.skill_expressions import SKILLS_SERVER as SKILLS
from mcpcenter.policy.skill_expressions import build_input_schema
from mcpcenter.policy.tools.definition import Definition, hash_json
from mcpcenter.policy.types import Grade, ToolKind, ToolState, find_highest_grade
from mcpcenter.queries.messages import TOOL_STATE_LABELS

SKILLS_SERVER = policy.Server(SKILLS)
SKILL_PAGE_CHARS = 20_000


def load_skills(snapshot: policy.Snapshot) -> policy.ServerTools:
    return policy.ServerTools([_as_tool(row, snapshot) for row in models.Skill.objects.all()])


def _as_tool(row: models.Skill, snapshot: policy.Snapshot) -> policy.Tool:
    steps = tuple(
        policy.SkillStep(
            step["id"],
            f"{step['server']} {step['tool']}",
            snapshot.find_tool(ToolKind.TOOL, step["tool"], step["server"]),
            step["arguments"],
        )
        for step in row.steps
    )
    grade = find_highest_grade(Grade.LOW, *(step.tool.grade for step in steps if step.tool and step.tool.grade))
    body = {"name": row.name, "description": row.description, "inputSchema": build_input_schema(row.inputs)}
    return policy.Tool(
        id=-row.pk,
        server=SKILLS_SERVER,
        kind=ToolKind.TOOL,
        name=row.name,
        exposed_name=f"{SKILLS}_{row.name}",
        grade=grade,
        state=ToolState.ACTIVE,
        definition=Definition.from_untrusted(body),
        max_result_chars=SKILL_PAGE_CHARS,
        skill=policy.Skill(steps, row.output, row.defaults, hash_json([row.inputs, row.steps, row.output])),
    )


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
