"""A server's grades, in and out."""

from collections.abc import Mapping

from mcpcenter.actions.tools import Draft, set_grade
from mcpcenter.models import Server
from mcpcenter.policy.patterns import Patterns, is_pattern
from mcpcenter.policy.words import SECTION, SECTIONS, Json, Kind
from mcpcenter.policyfile import keys
from mcpcenter.policyfile.nodes import Node

INSTRUCTIONS = Kind.INSTRUCTIONS.value
KEYS = (*SECTIONS, INSTRUCTIONS, "fingerprints")


def _by_section(given: Mapping[str, Node]) -> dict[str, dict[str, Node]]:
    """A server has only one text of instructions, so that key needs no name below it."""
    named = {section: given[section].entries() for section in SECTIONS if section in given}
    return named | ({INSTRUCTIONS: {INSTRUCTIONS: given[INSTRUCTIONS]}} if INSTRUCTIONS in given else {})


def first_grades(given: Mapping[str, Node]) -> Json:
    patterns = {
        section: {name: node.choice(keys.GRADES) for name, node in named.items() if is_pattern(name)}
        for section, named in _by_section(given).items()
    }
    return {section: named for section, named in patterns.items() if named}


def drafted_grades(server: Server, given: Mapping[str, Node], *, prune: bool) -> Draft:
    draft, graded = Draft(server), _by_section(given)
    fingerprints = (
        _by_section(given["fingerprints"].fields([*SECTIONS, INSTRUCTIONS])) if "fingerprints" in given else {}
    )
    for section, named in graded.items():
        for name, node in named.items():
            if is_pattern(name):
                continue
            tool = draft.get_or_add(_kind_of(section, name), name)
            settings = node.fields(["grade", *keys.TOOL]) if node.is_mapping else {"grade": node}
            keys.fill(tool, keys.TOOL, settings)
            if (expected := fingerprints.get(section, {}).get(name)) and expected.text() not in (
                tool.reviewed_id,
                tool.refused,
            ):
                tool.expected = expected.text()
            with node.blamed():
                set_grade(tool, settings["grade"].choice(keys.GRADES) if "grade" in settings else tool.grade)
                tool.clean_fields(exclude=["server", "reviewed", "seen"])
    if prune:
        mentioned = {section: Patterns(graded.get(section, ())) for section in SECTION.values()}
        for (kind, name), tool in draft.tools.items():
            if name not in mentioned[SECTION[kind]]:
                set_grade(tool, "")
    return draft


def _kind_of(section: str, name: str) -> Kind:
    kind = next(kind for kind in Kind if SECTION[kind] == section)
    return Kind.TEMPLATE if kind is Kind.RESOURCE and "{" in name else kind


def written_grades(server: Server) -> Json:
    grades: Json = {section: dict(patterns) for section, patterns in server.first_grades.items()}
    fingerprints: Json = {}
    for tool in sorted(server.tools.all(), key=lambda tool: tool.name):
        if tool.grade:
            section, settings = SECTION[Kind(tool.kind)], keys.written(tool, keys.TOOL)
            grades.setdefault(section, {})[tool.name] = {"grade": tool.grade} | settings if settings else tool.grade
            if fingerprint := tool.reviewed_id or tool.expected:
                fingerprints.setdefault(section, {})[tool.name] = fingerprint
    for sections in (grades, fingerprints):
        sections.update(sections.get(INSTRUCTIONS, {}))
    return grades | ({"fingerprints": fingerprints} if fingerprints else {})
