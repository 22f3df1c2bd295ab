"""Skills and checks, in and out."""

from collections.abc import Collection, Iterator, Mapping

import msgspec
from django.utils.translation import gettext as _

from mcpcenter.models import Check, Recorded, Skill, User
from mcpcenter.policy.words import Json
from mcpcenter.policyfile import keys
from mcpcenter.policyfile.nodes import Node

SECTIONS = ("skills", "checks")


def _step(item: Node) -> Json:
    given = item.fields(["id", "server", "tool", "arguments"])
    for key in sorted({"id", "server", "tool"} - given.keys()):
        raise item.error(_('the key "%(key)s" is missing.') % {"key": key})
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
    "description": keys.Key(Node.text),
    "inputs": keys.Key(lambda node: {name: form.value() for name, form in node.entries().items()}),
    "steps": keys.Key(lambda node: list(map(_step, node.items()))),
    "output": keys.Key(Node.text),
}
CHECK = {"inputs": keys.Key(_examples), "expect": keys.Key(Node.one_or_more), "load": keys.Key(Node.flag)}
CHECK |= dict.fromkeys(
    ("every_minutes", "rounds", "completion", "mean_seconds", "p95_seconds"), keys.Key(Node.whole_number)
)


def wanted_rows(
    root: Node, users: Mapping[str, User], rediscovered: Collection[str]
) -> Iterator[tuple[Recorded, Json | None, Node]]:
    """Each row as the file wants it, with its state before. Each must be saved before the next is asked for."""
    for name, node in root.section("skills").items():
        skill = Skill.objects.filter(name=name).first() or Skill(name=name)
        before = skill.recorded_state()
        keys.fill(skill, SKILL, node.fields(SKILL))
        skill.steps = skill.steps_by_own_names(skill.steps, before["steps"])
        skill.rediscovered = rediscovered
        skill.changed_tools = skill.changed_tools if skill.recorded_state() == before else []
        yield skill, before, node
    skills = {skill.name: skill for skill in Skill.objects.all()}
    for name, node in root.section("checks").items():
        given, stored = node.fields([*CHECK, "skill", "account"]), Check.objects.filter(name=name).first()
        if "skill" not in given:
            raise node.error(_('the key "%(key)s" is missing.') % {"key": "skill"})
        check, before_check = stored or Check(name=name), stored.recorded_state() if stored else None
        keys.fill(check, CHECK, given)
        check.skill = skills[given["skill"].choice(skills)]
        check.account = users[given["account"].choice(users)] if "account" in given else None
        yield check, before_check, node


def unnamed_rows(root: Node) -> list[Recorded]:
    return [
        *Check.objects.exclude(name__in=root.section("checks")),
        *Skill.objects.exclude(name__in=root.section("skills")),
    ]


def written_sections() -> Json:
    checks = Check.objects.select_related("skill", "account")
    return {
        "skills": {skill.name: keys.written(skill, SKILL) for skill in Skill.objects.all()},
        "checks": {
            check.name: {"skill": check.skill.name}
            | ({"account": str(check.account)} if check.account else {})
            | keys.written(check, CHECK)
            for check in checks
        },
    }
