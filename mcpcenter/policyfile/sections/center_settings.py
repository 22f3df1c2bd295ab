"""Approval terms, channels, sign-in providers and the center's own settings, in and out."""

from collections.abc import Iterator, Mapping

from mcpcenter.models import AuditedModel, Channel, Controls, GradeTerms, Provider
from mcpcenter.policy.types import Json
from mcpcenter.policyfile import schema
from mcpcenter.policyfile.yaml_nodes import Node

NAMED: dict[str, tuple[type[Channel | Provider], Mapping[str, schema.Key]]] = {
    "channels": (Channel, schema.CHANNEL),
    "providers": (Provider, schema.PROVIDER),
}
SECTIONS = ("grades", "center", *NAMED)


def wanted_rows(root: Node, prune: bool) -> Iterator[tuple[AuditedModel, Json | None, Node]]:
    """Each row as the file wants it, with its state before."""
    sections = root.entries()
    grades = sections["grades"].fields(schema.GRADES) if "grades" in sections else {}
    for terms in GradeTerms.objects.all():
        if prune or terms.grade in grades:
            before, given = terms.get_recorded_state(), _given(grades.get(terms.grade), schema.TERMS)
            schema.fill_row(terms, schema.TERMS, given)
            terms.approvals = terms.approvals if "approvals" in given else terms.default_approvals
            yield terms, before, grades.get(terms.grade, root)
    if prune or "center" in sections:
        controls = Controls.objects.get()
        before = controls.get_recorded_state()
        schema.fill_row(controls, schema.CENTER, _given(sections.get("center"), schema.CENTER))
        yield controls, before, sections.get("center", root)
    for section, (model, known) in NAMED.items():
        for name, node in root.section(section).items():
            row = model.objects.filter(name=name).first() or model(name=name)
            before = row.get_recorded_state()
            schema.fill_row(row, known, node.fields(known))
            yield row, before, node


def unnamed_rows(root: Node) -> list[AuditedModel]:
    return [
        row
        for section, (model, _keys) in NAMED.items()
        for row in model.objects.exclude(name__in=root.section(section))
    ]


def _given(node: Node | None, known: Mapping[str, schema.Key]) -> dict[str, Node]:
    return node.fields(known) if node else {}


def export_sections() -> Json:
    grades = {
        row.grade: (schema.export_row(row, schema.TERMS), row.default_approvals) for row in GradeTerms.objects.all()
    }
    return {
        "grades": {grade: written for grade, (written, usual) in grades.items() if written != {"approvals": usual}},
        "center": schema.export_row(Controls.objects.get(), schema.CENTER),
    } | {
        section: {row.name: schema.export_row(row, known) for row in model.objects.all()}
        for section, (model, known) in NAMED.items()
    }
