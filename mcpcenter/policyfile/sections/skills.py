"""This module compares and exports the sections `skills` and `checks`."""

from collections.abc import Iterator

import msgspec
from django.utils.translation import gettext as _

from mcpcenter.models import Check, Skill
from mcpcenter.policy.types import Json
from mcpcenter.policyfile import keys_and_defaults
from mcpcenter.policyfile.comparison import CenterState, compare_row
from mcpcenter.policyfile.keys_and_defaults import Key
from mcpcenter.policyfile.writes import DeleteRow, Write
from mcpcenter.policyfile.yaml_nodes import Node

SECTIONS = ("skills", "checks")
REQUIRED_STEP_KEYS = ("id", "server", "tool")


def _read_step(item: Node) -> Json:
    given = item.fields([*REQUIRED_STEP_KEYS, "arguments"])
    for key in REQUIRED_STEP_KEYS:
        if key not in given:
            raise item.build_error(_('the key "%(key)s" is missing.') % {"key": key})
    arguments = _read_values(given["arguments"]) if "arguments" in given else {}
    return {key: given[key].text() for key in REQUIRED_STEP_KEYS} | {"arguments": arguments}


def _read_values(node: Node) -> Json:
    return {name: child.value() for name, child in node.entries().items()}


def _read_check_inputs(node: Node) -> dict[str, str]:
    """Return a check's inputs as texts, with lists and mappings as JSON."""
    return {
        name: child.text() if child.is_scalar else msgspec.json.encode(child.value()).decode()
        for name, child in node.entries().items()
    }


SKILL = {
    "description": Key(Node.text),
    "inputs": Key(_read_values),
    "steps": Key(lambda node: [_read_step(item) for item in node.items()]),
    "output": Key(Node.text),
}
CHECK = {
    "inputs": Key(_read_check_inputs),
    "expect": Key(Node.one_or_more),
    "load": Key(Node.boolean),
    **dict.fromkeys(("every_minutes", "rounds", "completion", "mean_seconds", "p95_seconds"), Key(Node.integer)),
}


def compare_sections(root: Node, state: CenterState, *, prune: bool) -> Iterator[Write]:
    if prune:
        yield from map(DeleteRow, Check.objects.exclude(name__in=root.section("checks")))
        yield from map(DeleteRow, Skill.objects.exclude(name__in=root.section("skills")))
    for name, node in root.section("skills").items():
        yield from _compare_skill(name, node)
    skills = {skill.name: skill for skill in Skill.objects.all()}
    for name, node in root.section("checks").items():
        yield from _compare_check(name, node, skills, state)


def _compare_skill(name: str, node: Node) -> Iterator[Write]:
    skill = Skill.objects.filter(name=name).first() or Skill(name=name)
    before = skill.get_recorded_state()
    keys_and_defaults.fill_row(skill, SKILL, node.fields(SKILL))
    skill.steps = skill.normalize_step_tools(skill.steps, before["steps"])
    if skill.get_recorded_state() != before:
        skill.changed_tools = []  # Whoever edits a skill has taken its changed tools into account.
    yield from compare_row(skill, before, node)


def _compare_check(name: str, node: Node, skills: dict[str, Skill], state: CenterState) -> Iterator[Write]:
    given = node.fields([*CHECK, "skill", "account"])
    if "skill" not in given:
        raise node.build_error(_('the key "%(key)s" is missing.') % {"key": "skill"})
    stored = Check.objects.filter(name=name).first()
    before = stored.get_recorded_state() if stored else None
    check = stored or Check(name=name)
    keys_and_defaults.fill_row(check, CHECK, given)
    check.skill = skills[given["skill"].choice(skills)]
    check.account = state.users[given["account"].choice(state.users)] if "account" in given else None
    yield from compare_row(check, before, node)


def export_sections() -> Json:
    return {
        "skills": {skill.name: keys_and_defaults.export_row(skill, SKILL) for skill in Skill.objects.all()},
        "checks": {check.name: _export_check(check) for check in Check.objects.select_related("skill", "account")},
    }


def _export_check(check: Check) -> Json:
    exported = {"skill": check.skill.name}
    if check.account:
        exported["account"] = str(check.account)
    return exported | keys_and_defaults.export_row(check, CHECK)
