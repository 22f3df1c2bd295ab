"""Skills and checks, in and out."""

from collections.abc import Collection, Iterator, Mapping

import msgspec
from django.utils.translation import gettext as _

from mcpcenter.models import AuditedModel, Check, Skill, User
from mcpcenter.policy.types import Json
from mcpcenter.policyfile import schema
from mcpcenter.policyfile.yaml_nodes import Node

SECTIONS = ("skills", "checks")


def _step(item: Node) -> Json:
    given = item.fields(["id", "server", "tool", "arguments"])
    for key in sorted({"id", "server", "tool"} - given.keys()):
        raise item.build_error(_('the key "%(key)s" is missing.') % {"key": key})
    arguments = (
        {name: node.value() for name, node in given["arguments"].entries().items()} if "arguments" in given else {}
    )
    return {key: given[key].text() for key in ("id", "server", "tool")} | {"arguments": arguments}


def _examples(node: Node) -> dict[str, str]:
    entries = node.entries().items()
    return {
        name: each.text() if each.is_scalar else msgspec.json.encode(each.value()).decode() for name, each in entries
    }


SKILL = {
    "description": schema.Key(Node.text),
    "inputs": schema.Key(lambda node: {name: form.value() for name, form in node.entries().items()}),
    "steps": schema.Key(lambda node: list(map(_step, node.items()))),
    "output": schema.Key(Node.text),
}
CHECK = {"inputs": schema.Key(_examples), "expect": schema.Key(Node.one_or_more), "load": schema.Key(Node.boolean)}
CHECK |= dict.fromkeys(
    ("every_minutes", "rounds", "completion", "mean_seconds", "p95_seconds"), schema.Key(Node.integer)
)


def wanted_rows(
    root: Node, users: Mapping[str, User], rediscovered: Collection[str]
) -> Iterator[tuple[AuditedModel, Json | None, Node]]:
    """Each row as the file wants it, with its state before. Each must be saved before the next is asked for."""
    for name, node in root.section("skills").items():
        skill = Skill.objects.filter(name=name).first() or Skill(name=name)
        before = skill.get_recorded_state()
        schema.fill_row(skill, SKILL, node.fields(SKILL))
        skill.steps = skill.normalize_step_tools(skill.steps, before["steps"])
        skill.rediscovered_servers = rediscovered
        skill.changed_tools = skill.changed_tools if skill.get_recorded_state() == before else []
        yield skill, before, node
    skills = {skill.name: skill for skill in Skill.objects.all()}
    for name, node in root.section("checks").items():
        given, stored = node.fields([*CHECK, "skill", "account"]), Check.objects.filter(name=name).first()
        if "skill" not in given:
            raise node.build_error(_('the key "%(key)s" is missing.') % {"key": "skill"})
        check, before_check = stored or Check(name=name), stored.get_recorded_state() if stored else None
        schema.fill_row(check, CHECK, given)
        check.skill = skills[given["skill"].choice(skills)]
        check.account = users[given["account"].choice(users)] if "account" in given else None
        yield check, before_check, node


def unnamed_rows(root: Node) -> list[AuditedModel]:
    return [
        *Check.objects.exclude(name__in=root.section("checks")),
        *Skill.objects.exclude(name__in=root.section("skills")),
    ]


def export_sections() -> Json:
    checks = Check.objects.select_related("skill", "account")
    return {
        "skills": {skill.name: schema.export_row(skill, SKILL) for skill in Skill.objects.all()},
        "checks": {
            check.name: {"skill": check.skill.name}
            | ({"account": str(check.account)} if check.account else {})
            | schema.export_row(check, CHECK)
            for check in checks
        },
    }
