"""This module loads skills into a snapshot, as the tools of a server that is built into the center."""

from mcpcenter import models
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.skill_expressions import SKILLS_SERVER, build_input_schema
from mcpcenter.policy.tools.definition import Definition, hash_json
from mcpcenter.policy.types import Grade, ToolKind, ToolState, find_highest_grade

BUILT_IN_SERVER = policy.Server(SKILLS_SERVER)
SKILL_PAGE_CHARS = 20_000


def load_skills(snapshot: policy.Snapshot) -> policy.ServerTools:
    """Return every skill as a tool. The snapshot must already have the tools that their steps call."""
    return policy.ServerTools([_build_skill_tool(row, snapshot) for row in models.Skill.objects.all()])


def _build_skill_tool(row: models.Skill, snapshot: policy.Snapshot) -> policy.Tool:
    """Return the tool that hosts see for a skill. It has the highest grade among its steps."""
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
        id=-row.pk,  # Negative, so that it differs from the id of every server's tool.
        server=BUILT_IN_SERVER,
        kind=ToolKind.TOOL,
        name=row.name,
        exposed_name=f"{SKILLS_SERVER}_{row.name}",
        grade=grade,
        state=ToolState.ACTIVE,
        definition=Definition.from_untrusted(body),
        max_result_chars=SKILL_PAGE_CHARS,
        skill=policy.Skill(steps, row.output, row.defaults, hash_json([row.inputs, row.steps, row.output])),
    )
