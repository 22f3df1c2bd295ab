"""Approval terms, channels and the center's own settings, in and out."""

from collections.abc import Iterator, Mapping

from mcpcenter.models import Channel, Controls, GradeTerms, Recorded
from mcpcenter.policy.words import Json
from mcpcenter.policyfile import keys
from mcpcenter.policyfile.nodes import Node

SECTIONS = ("grades", "center", "channels")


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
    for name, node in named_channels(root).items():
        channel = Channel.objects.filter(name=name).first() or Channel(name=name)
        before = channel.recorded_state()
        keys.fill(channel, keys.CHANNEL, node.fields(keys.CHANNEL))
        yield channel, before, node


def named_channels(root: Node) -> dict[str, Node]:
    channels = root.entries().get("channels")
    return channels.entries() if channels else {}


def _given(node: Node | None, known: Mapping[str, keys.Key]) -> dict[str, Node]:
    return node.fields(known) if node else {}


def written_sections() -> Json:
    grades = {row.grade: (keys.written(row, keys.TERMS), row.usual_approvals) for row in GradeTerms.objects.all()}
    return {
        "grades": {grade: written for grade, (written, usual) in grades.items() if written != {"approvals": usual}},
        "center": keys.written(Controls.objects.get(), keys.CENTER),
        "channels": {channel.name: keys.written(channel, keys.CHANNEL) for channel in Channel.objects.all()},
    }
