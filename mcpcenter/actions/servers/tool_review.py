"""Taking in what discovery found, and grading it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
from django.core.exceptions import ValidationError
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.changes import delete_rows, record_change, recorded_change
from mcpcenter.actions.rows import Conflict
from mcpcenter.actions.servers import name_confirmation
from mcpcenter.models import Definition, Server, Skill, Tool
from mcpcenter.models.base import format_edit_conflict
from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.tools.definition import hash_json
from mcpcenter.policy.tools.exposed_names import build_exposed_name, split_words
from mcpcenter.policy.tools.name_matching import format_exposed_prefix
from mcpcenter.policy.types import SECTION_BY_KIND, Catalog, Grade, ToolKind, find_highest_grade
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.servers.tool_review import (
    ANY_DEFINITION,
    is_awaiting_grade,
    is_turned_down,
    list_misplaced_grades,
)

MAX_PROPOSED_TOOLS = 300
UNTIL_REVIEWED = "until reviewed"  # In place of an expected fingerprint, so that no definition matches.


class ToolsDraft:
    """One server's tools, changed in memory and then written together. Write in the recording that read them."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.tools = {
            (ToolKind(tool.kind), tool.name): tool for tool in server.tools.select_related("reviewed", "seen")
        }
        self._before = {key: tool.get_recorded_state() for key, tool in self.tools.items()}
        self._taken: dict[ToolKind, set[str]] = {}
        self.dropped: list[Tool] = []

    def drop(self, tool: Tool) -> None:
        """Have the next write delete a row that only a policy file has named."""
        self.dropped.append(self.tools.pop((ToolKind(tool.kind), tool.name)))

    def get_or_add(self, kind: ToolKind, name: str) -> Tool:
        if (kind, name) not in self.tools:
            if kind not in self._taken:
                # `a-b` with `c` and `a` with `b_c` would meet, so look at every name that begins alike.
                alike = Tool.objects.filter(kind=kind.value, exposed_name__startswith=split_words(self.server.slug)[0])
                self._taken[kind] = set(alike.values_list("exposed_name", flat=True))
            exposed = build_exposed_name(self.server.slug, name, self._taken[kind])
            self._taken[kind].add(exposed)
            self.tools[kind, name] = Tool(server=self.server, kind=kind.value, name=name, exposed_name=exposed)
        return self.tools[kind, name]

    def add_found(self, found: Iterable[tuple[ToolKind, str]]) -> list[Tool]:
        """Add the tools that are new, and return the rows in which a policy file had named them as hosts would.

        What such a row says passes to the tool, and the row is left for the caller to remove.
        """
        found, replaced = dict.fromkeys(found), []
        for kind, name in [key for key in found if key not in self.tools]:
            tool = self.get_or_add(kind, name)
            key = (kind, tool.exposed_name)
            if key in self.tools and key not in found and not was_found(self.tools[key]):
                replaced.append(self.tools.pop(key))
                for field in ("grade", "expected", "refused", *Tool.editable_fields):
                    setattr(tool, field, getattr(replaced[-1], field))
        return replaced

    def find_changed(self) -> dict[tuple[ToolKind, str], Tool]:
        return {key: tool for key, tool in self.tools.items() if tool.get_recorded_state() != self._before.get(key)}

    def write(self, verb: str, *, by: Actor) -> None:
        delete_rows(self.dropped, by=by)
        changed = self.find_changed()
        for tool in changed.values():
            tool.clean_fields(exclude=["server", "reviewed", "seen"])
            tool.revision += 1
        Tool.objects.bulk_create([tool for key, tool in changed.items() if key not in self._before], batch_size=500)
        for key in changed.keys() & self._before.keys():
            changed[key].save()
        for key, tool in changed.items():
            record_change(verb, tool, self._before.get(key), tool.get_recorded_state(), by=by)
        self._flag_skills(
            [
                tool
                for key, tool in changed.items()
                if self._before.get(key, {}).get("reviewed") not in (None, tool.reviewed_id)
            ],
            by,
        )

    def _flag_skills(self, redefined: list[Tool], by: Actor) -> None:
        for skill in Skill.objects.all() if redefined else ():
            used = {step["tool"] for step in skill.steps if step["server"] == self.server.slug}
            if changed := {tool.exposed_name for tool in redefined if tool.name in used}:
                with recorded_change("flagged", skill, by=by):
                    skill.changed_tools = sorted(changed.union(skill.changed_tools))


def was_found(tool: Tool) -> bool:
    """Return False for a tool that only a policy file has named."""
    return bool(tool.seen_id or tool.reviewed_id)


def match_grade_pattern(pattern: str, server: str, tools: Iterable[Tool]) -> list[Tool]:
    """Return the tools whose own names match or, if none does and it begins like one, whose names for hosts do."""
    tools, patterns = list(tools), Patterns([pattern])
    by_own_name = [tool for tool in tools if tool.name in patterns]
    if by_own_name or not pattern.startswith(format_exposed_prefix(server)):
        return by_own_name
    return [tool for tool in tools if tool.exposed_name in patterns]


def _definitions(catalog: Catalog) -> dict[tuple[ToolKind, str], Definition]:
    return {
        key: Definition(fingerprint=hash_json(body), text=msgspec.json.encode(body).decode())
        for key, body in catalog.items()
    }


def propose_tools(server: Server, catalog: Catalog, *, by: Actor) -> None:
    """From a member's machine. It adds only tools that were never seen, and only a reviewer can accept them."""
    if catalog.keys() <= set(server.tools.exclude(seen=None, reviewed=None).values_list("kind", "name")):
        return  # As nearly always, and the head's lock is spared.
    with log_transaction():
        draft = ToolsDraft(server)
        known = {key for key, tool in draft.tools.items() if was_found(tool)}
        new = [(key, body) for key, body in catalog.items() if key not in known][
            : max(MAX_PROPOSED_TOOLS - len(known), 0)
        ]
        found = _definitions(dict(new))
        Definition.objects.bulk_create(found.values(), ignore_conflicts=True, batch_size=200)
        delete_rows(draft.add_found(found), by=by)
        for key, definition in found.items():
            tool = draft.tools[key]
            tool.seen, tool.expected = definition, tool.expected or UNTIL_REVIEWED
            set_grade(tool, tool.grade)
        draft.write("discovered", by=by)
        name_confirmation.resolve_pending_names(server, by=by)


def store_catalog(server: Server, catalog: Catalog, *, by: Actor) -> None:
    found = _definitions(catalog)
    known = {
        (kind, name): seen for kind, name, seen in server.tools.exclude(seen=None).values_list("kind", "name", "seen")
    }
    if server.first_discovered_at and known == {key: definition.pk for key, definition in found.items()}:
        return  # As nearly always, and the head's lock is spared.
    with log_transaction():
        stored = Server.objects.filter(pk=server.pk).first()
        if stored is None or stored.address != server.address:
            return  # What was found belongs to an address that is no longer this server's.
        Definition.objects.bulk_create(found.values(), ignore_conflicts=True, batch_size=200)
        draft = ToolsDraft(stored)
        delete_rows(draft.add_found(found), by=by)
        for key, tool in draft.tools.items():
            if key not in found:
                tool.seen = None
        first_grades = _first_grades(stored, [draft.tools[key] for key in found])
        for key, definition in found.items():
            tool = draft.tools[key]
            tool.seen, tool.expected = definition, tool.expected.replace(UNTIL_REVIEWED, "")
            if key in first_grades and not tool.grade and not is_turned_down(tool):
                tool.grade = find_highest_grade(*first_grades[key], tool.suggestion.grade).value
            set_grade(tool, tool.grade)
        draft.write("discovered", by=by)
        if stored.first_discovered_at is None:
            Server.objects.filter(pk=server.pk).update(first_discovered_at=now(), first_grades={})
        name_confirmation.resolve_pending_names(stored, by=by)


def _first_grades(server: Server, tools: list[Tool]) -> Mapping[tuple[ToolKind, str], list[str]]:
    """Return, for each tool, the grades of the policy file's patterns that match it."""
    grades = defaultdict[tuple[ToolKind, str], list[str]](list)
    for section, patterns in server.first_grades.items():
        of_section = [tool for tool in tools if SECTION_BY_KIND[ToolKind(tool.kind)] == section]
        for pattern, grade in patterns.items():
            for tool in match_grade_pattern(pattern, server.slug, of_section):
                grades[ToolKind(tool.kind), tool.name].append(grade)
    return grades


class ToolReview(NamedTuple):
    tool_id: int
    grade: str
    # The definition that the reviewer read. Without one, a changed definition stays as it was.
    fingerprint: str | None = None
    accepts: bool = True  # False refuses the change of a graded tool, and turns any other tool down.
    revision: int | None = None  # Of the tool as the reviewer saw it.


def review_tools(server: Server, judgements: Iterable[ToolReview], *, by: Actor) -> None:
    with log_transaction():
        server.refresh_from_db()
        require_permission(by, Verb.REVIEW, server)
        draft = ToolsDraft(server)
        by_id = {tool.pk: tool for tool in draft.tools.values()}
        for tool_id, grade, fingerprint, accepts, revision in judgements:
            tool = by_id.get(tool_id)
            if tool is None or (fingerprint and fingerprint != tool.seen_id):
                raise Conflict(_("The server's tools changed while you were reading. Look at them again."))
            if revision not in (None, tool.revision):
                raise Conflict(format_edit_conflict(tool))
            if accepts:
                set_grade(tool, grade)
                if fingerprint and grade:
                    tool.reviewed, tool.refused, tool.expected = tool.seen, "", ""
            elif tool.grade and tool.has_changed:
                tool.expected = "" if tool.expected == tool.seen_id else tool.expected
                set_grade(tool, grade)
                tool.refused = str(tool.seen_id)
            else:
                turn_down(tool)
        draft.write("reviewed", by=by)


def confirm_grade(placeholder: Tool, *, by: Actor) -> bool:
    """Move a grade that is stored under a name for hosts to the tool of that name. Return whether it was waiting.

    The placeholder's revision must be the stored one.
    """
    require_permission(by, Verb.CONFIRM_NAMES, placeholder)
    with log_transaction():
        draft = ToolsDraft(placeholder.server)
        stored = draft.tools.get((ToolKind(placeholder.kind), placeholder.name))
        if stored is None or stored.revision != placeholder.revision:
            raise Conflict(format_edit_conflict(placeholder))
        meant = dict(list_misplaced_grades(Tool.objects.filter(pk=stored.pk))).get(stored)
        if meant is None or not is_awaiting_grade(meant):
            return False
        tool = draft.tools[ToolKind(meant.kind), meant.name]
        for field in ("expected", *Tool.editable_fields):
            if getattr(stored, field) != getattr(Tool(), field):
                setattr(tool, field, getattr(stored, field))
        set_grade(tool, stored.grade)
        draft.drop(stored)
        draft.write("names_confirmed", by=by)
        return True


def confirm_all_grades(*, by: Actor) -> None:
    with log_transaction():
        for placeholder, _tool in list_misplaced_grades(Tool.objects.all()):
            confirm_grade(placeholder, by=by)


def turn_down(tool: Tool) -> None:
    """Keep a tool from everyone, and from patterns and suggestions, until someone grades it by name."""
    if not is_turned_down(tool):
        tool.grade = ""
        tool.refused = ANY_DEFINITION


def set_grade(tool: Tool, grade: str) -> None:
    """A first grade accepts the definition that was found, unless another is expected. Later ones accept nothing."""
    if grade and grade not in list(Grade):
        raise ValidationError({"grade": _('"%(grade)s" is not a grade.') % {"grade": grade}})
    if grade and is_turned_down(tool):
        tool.refused = ""
    tool.grade = str(grade)
    if grade and tool.seen and (tool.expected == tool.seen_id or not (tool.expected or tool.reviewed)):
        tool.reviewed, tool.expected = tool.seen, ""
