"""Approval terms, channels, sign-in providers and the center's own settings, in and out."""

from collections.abc import Iterator, Mapping

from mcpcenter.models import Channel, Controls, GradeTerms, Provider, Recorded
from mcpcenter.policy.words import Json
from mcpcenter.policyfile import keys
from mcpcenter.policyfile.nodes import Node

NAMED: dict[str, tuple[type[Channel | Provider], Mapping[str, keys.Key]]] = {
    "channels": (Channel, keys.CHANNEL),
    "providers": (Provider, keys.PROVIDER),
}
SECTIONS = ("grades", "center", *NAMED)


def wanted_rows(root: Node, prune: bool) -> Iterator[tuple[Recorded, Json | None, Node]]:
    """Each row as the file wants it, with its state before."""
    sections = root.entries()
    grades = sections["grades"].fields(keys.GRADES) if "grades" in sections else {}
    for terms in GradeTerms.objects.all():
        if prune or terms.grade in grades:
            before, given = terms.recorded_state(), _given(grades.get(terms.grade), keys.TERMS)
            keys.fill(terms, keys.TERMS, given)
            terms.approvals = terms.approvals if "approvals" in given else terms.usual_approvals
            yield terms, before, grades.get(terms.grade, root)
    if prune or "center" in sections:
        controls = Controls.objects.get()
        before = controls.recorded_state()
        keys.fill(controls, keys.CENTER, _given(sections.get("center"), keys.CENTER))
        yield controls, before, sections.get("center", root)
    for section, (model, known) in NAMED.items():
        for name, node in root.section(section).items():
            row = model.objects.filter(name=name).first() or model(name=name)
            before = row.recorded_state()
            keys.fill(row, known, node.fields(known))
            yield row, before, node


def unnamed_rows(root: Node) -> list[Recorded]:
    return [
        row
        for section, (model, _keys) in NAMED.items()
        for row in model.objects.exclude(name__in=root.section(section))
    ]


def _given(node: Node | None, known: Mapping[str, keys.Key]) -> dict[str, Node]:
    return node.fields(known) if node else {}


def written_sections() -> Json:
    grades = {row.grade: (keys.written(row, keys.TERMS), row.usual_approvals) for row in GradeTerms.objects.all()}
    return {
        "grades": {grade: written for grade, (written, usual) in grades.items() if written != {"approvals": usual}},
        "center": keys.written(Controls.objects.get(), keys.CENTER),
    } | {
        section: {row.name: keys.written(row, known) for row in model.objects.all()}
        for section, (model, known) in NAMED.items()
    }
