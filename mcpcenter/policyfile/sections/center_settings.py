"""This module compares and exports the sections `grades` (approval terms), `center`, `channels` and `providers`."""

from collections.abc import Collection, Iterator, Mapping

from mcpcenter.models import Channel, Controls, GradeTerms, Provider
from mcpcenter.policy.types import Json
from mcpcenter.policyfile import keys_and_defaults
from mcpcenter.policyfile.comparison import compare_row
from mcpcenter.policyfile.writes import DeleteRow, Write
from mcpcenter.policyfile.yaml_nodes import Node

NAMED_SECTIONS: dict[str, tuple[type[Channel | Provider], Mapping[str, keys_and_defaults.Key]]] = {
    "channels": (Channel, keys_and_defaults.CHANNEL),
    "providers": (Provider, keys_and_defaults.PROVIDER),
}
SECTIONS = ("grades", "center", *NAMED_SECTIONS)


def compare_sections(root: Node, *, prune: bool) -> Iterator[Write]:
    if prune:
        for section, (model, _keys) in NAMED_SECTIONS.items():
            yield from map(DeleteRow, model.objects.exclude(name__in=root.section(section)))
    yield from _compare_approval_terms(root, prune)
    yield from _compare_controls(root, prune)
    for section, (model, keys) in NAMED_SECTIONS.items():
        for name, node in root.section(section).items():
            row = model.objects.filter(name=name).first() or model(name=name)
            before = row.get_recorded_state()
            keys_and_defaults.fill_row(row, keys, node.fields(keys))
            yield from compare_row(row, before, node)


def _compare_approval_terms(root: Node, prune: bool) -> Iterator[Write]:
    nodes = _read_fields(root.entries().get("grades"), keys_and_defaults.GRADES)
    for terms in GradeTerms.objects.all():
        if prune or terms.grade in nodes:
            before = terms.get_recorded_state()
            given = _read_fields(nodes.get(terms.grade), keys_and_defaults.TERMS)
            keys_and_defaults.fill_row(terms, keys_and_defaults.TERMS, given)
            if "approvals" not in given:
                terms.approvals = terms.default_approvals
            yield from compare_row(terms, before, nodes.get(terms.grade, root))


def _compare_controls(root: Node, prune: bool) -> Iterator[Write]:
    node = root.entries().get("center")
    if prune or node:
        controls = Controls.objects.get()
        before = controls.get_recorded_state()
        keys_and_defaults.fill_row(controls, keys_and_defaults.CENTER, _read_fields(node, keys_and_defaults.CENTER))
        yield from compare_row(controls, before, node or root)


def _read_fields(node: Node | None, known: Collection[str]) -> dict[str, Node]:
    return node.fields(known) if node else {}


def export_sections() -> Json:
    grades = {}
    for terms in GradeTerms.objects.all():
        exported = keys_and_defaults.export_row(terms, keys_and_defaults.TERMS)
        if exported != {"approvals": terms.default_approvals}:
            grades[terms.grade] = exported
    sections = {
        "grades": grades,
        "center": keys_and_defaults.export_row(Controls.objects.get(), keys_and_defaults.CENTER),
    }
    for section, (model, keys) in NAMED_SECTIONS.items():
        sections[section] = {row.name: keys_and_defaults.export_row(row, keys) for row in model.objects.all()}
    return sections
