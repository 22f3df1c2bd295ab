"""This module reads and exports the grades of a server's tools, prompts, resources and instructions.

A file may grade a tool that discovery has not found yet. The row that holds such a grade is called a placeholder.
"""

from collections.abc import Iterator, Mapping

from django.utils.translation import gettext as _

from mcpcenter.actions.servers.grade_patterns import match_grade_pattern
from mcpcenter.actions.servers.tool_drafts import ToolsDraft, set_grade, turn_down, was_found
from mcpcenter.models import Server, Tool
from mcpcenter.models.name_errors import build_no_match_flag
from mcpcenter.policy.patterns import is_pattern
from mcpcenter.policy.tools.name_matching import split_names
from mcpcenter.policy.types import GRADE_RANKS, SECTION_BY_KIND, SECTIONS, Grade, Json, ToolKind
from mcpcenter.policyfile import keys_and_defaults
from mcpcenter.policyfile.yaml_nodes import Node
from mcpcenter.queries.servers.tool_review import is_turned_down

INSTRUCTIONS = ToolKind.INSTRUCTIONS.value
KEYS = (*SECTIONS, INSTRUCTIONS, "fingerprints")
REFUSE = "refuse"


def _group_by_section(given: Mapping[str, Node]) -> dict[str, dict[str, Node]]:
    """Return the entries of each section by name."""
    sections = {section: given[section].entries() for section in SECTIONS if section in given}
    if INSTRUCTIONS in given:  # A server has only one text of instructions, so that key has no names below it.
        sections[INSTRUCTIONS] = {INSTRUCTIONS: given[INSTRUCTIONS]}
    return sections


def _find_patterns(entries: Mapping[str, Node]) -> dict[str, Node]:
    return {name: node for key, node in entries.items() for name in split_names(key) if is_pattern(name)}


def _read_pattern_grade(node: Node) -> str:
    if node.is_mapping and REFUSE in node.entries():
        raise node.build_error(_("a pattern cannot be turned down. Name each tool, or deny the pattern in a role."))
    if node.is_mapping:
        raise node.build_error(_("a pattern takes only a grade, such as `high`. Name a tool to give it settings."))
    return node.choice(keys_and_defaults.GRADES)


def read_first_grades(given: Mapping[str, Node]) -> Json:
    """Return the grades of a server's patterns by section. They apply only at the server's first discovery."""
    first_grades = {}
    for section, entries in _group_by_section(given).items():
        if patterns := _find_patterns(entries):
            first_grades[section] = {name: _read_pattern_grade(node) for name, node in patterns.items()}
    return first_grades


def draft_grades(server: Server, given: Mapping[str, Node], *, prune: bool, confirm_names: bool) -> ToolsDraft:
    """Return the server's tools as the file wants them, without saving anything."""
    draft = ToolsDraft(server)
    graded = _group_by_section(given)
    fingerprints = {}
    if "fingerprints" in given:
        fingerprints = _group_by_section(given["fingerprints"].fields([*SECTIONS, INSTRUCTIONS]))
    for section in SECTION_BY_KIND.values() if prune else graded:
        grader = _SectionGrader(draft, section, graded.get(section, {}), fingerprints.get(section, {}), confirm_names)
        grader.grade_named()
        grader.drop_replaced_placeholders()
        if prune:
            grader.ungrade_others()
    return draft


class _SectionGrader:
    """A grader puts the file's grades for one server's tools, prompts, resources or instructions into a draft."""

    def __init__(
        self,
        draft: ToolsDraft,
        section: str,
        entries: Mapping[str, Node],
        fingerprints: Mapping[str, Node],
        confirm_names: bool,
    ) -> None:
        self.confirm_names = confirm_names
        self.draft = draft
        self.section = section
        self.entries = entries
        self.fingerprints = fingerprints
        self.tools = [tool for (kind, _name), tool in draft.tools.items() if SECTION_BY_KIND[kind] == section]
        self.by_exposed_name = {tool.exposed_name: tool for tool in self.tools if was_found(tool)}
        self.lines: dict[str, int] = {}  # The line on which each tool is named, by its name for hosts.

    def grade_named(self) -> None:
        """Grade each tool that the file names exactly. A key may hold several names."""
        for key, node in self.entries.items():
            is_one_name = self._find_by_own_name(key) or key in self.fingerprints
            names = [key] if is_one_name else split_names(key)
            for name in names:
                if not is_pattern(name):
                    self._grade(name, node)

    def drop_replaced_placeholders(self) -> None:
        """Drop each placeholder that stands under the name for hosts of a tool that the file now grades."""
        for tool in list(self.tools):
            is_replaced = tool.name in self.by_exposed_name and tool.name in self.lines
            if is_replaced and not was_found(tool) and tool.exposed_name not in self.lines:
                self.tools.remove(tool)
                self.draft.drop(tool)

    def ungrade_others(self) -> None:
        """Take the grade from each tool that the file neither names nor matches with a pattern."""
        kept = set(self.lines)
        for pattern in _find_patterns(self.entries):
            kept.update(tool.exposed_name for tool in match_grade_pattern(pattern, self.draft.server.slug, self.tools))
        for tool in self.tools:
            if tool.exposed_name not in kept:
                set_grade(tool, "")

    def _find_by_own_name(self, name: str) -> Tool | None:
        return self.draft.tools.get((_get_kind(self.section, name), name))

    def _resolve_tool(self, name: str, node: Node, is_refused: bool, grade: str) -> Tool:
        """Return the tool that a name means, which is its own name or its name for hosts, or a new placeholder."""
        own = self._find_by_own_name(name)
        exposed = self.by_exposed_name.get(name)
        if own and exposed and not was_found(own):
            # The name has so far graded a placeholder, to no effect. It must not begin to give access unasked.
            may_move = self.confirm_names or not _gives_access(grade, exposed)
            return exposed if may_move and exposed.name not in _list_names(self.entries) else own
        if own and exposed:
            # A server must not get a new tool graded by giving it the name that the file has for another.
            is_meant = own.grade or is_refused or exposed.name in self.entries or self._has_seen_fingerprint(own)
            if not is_meant:
                text = _('"%(name)s" could mean two tools. Write "%(own_exposed)s" or "%(other)s".')
                raise node.build_error(text % {"name": name, "own_exposed": own.exposed_name, "other": exposed.name})
        return own or exposed or self.draft.get_or_add(_get_kind(self.section, name), name)

    def _has_seen_fingerprint(self, tool: Tool) -> bool:
        """Return whether the file gives the fingerprint of the definition that discovery found for this tool."""
        return tool.name in self.fingerprints and self.fingerprints[tool.name].text() == tool.seen_id

    def _grade(self, name: str, node: Node) -> None:
        settings = node.fields(["grade", REFUSE, *keys_and_defaults.TOOL]) if node.is_mapping else {"grade": node}
        is_refused = REFUSE in settings and settings[REFUSE].boolean()
        if is_refused and "grade" in settings:
            raise node.build_error(_("a tool that is turned down has no grade. Leave out `grade` or `refuse`."))
        grade = settings["grade"].choice(keys_and_defaults.GRADES) if "grade" in settings else ""
        tool = self._resolve_tool(name, node, is_refused, grade)
        if tool.exposed_name in self.lines:
            text = _("this tool already stands on line %(line)d.")
            raise node.build_error(text % {"line": self.lines[tool.exposed_name]})
        self.lines[tool.exposed_name] = node.line
        keys_and_defaults.fill_row(tool, keys_and_defaults.TOOL, settings)
        self._set_expected_fingerprint(name, tool)
        with node.locate_errors():
            if is_refused:
                turn_down(tool)
            else:
                if REFUSE in settings and is_turned_down(tool):
                    tool.refused = ""
                set_grade(tool, grade or tool.grade)
            tool.clean_fields(exclude=["server", "reviewed", "seen"])

    def _set_expected_fingerprint(self, name: str, tool: Tool) -> None:
        expected = self.fingerprints.get(name) or self.fingerprints.get(tool.name)
        if not expected and not self._find_by_own_name(tool.exposed_name):
            expected = self.fingerprints.get(tool.exposed_name)
        if expected and expected.text() not in (tool.reviewed_id, tool.refused):
            tool.expected = expected.text()


def _list_names(entries: Mapping[str, Node]) -> set[str]:
    """Return every name that the keys can stand for, whole or split."""
    return {name for key in entries for name in (key, *split_names(key))}


def _gives_access(grade: str, tool: Tool) -> bool:
    """Return whether the grade would be the tool's first, or lower than the one that it has."""
    return bool(grade) and (not tool.grade or GRADE_RANKS[Grade(grade)] < GRADE_RANKS[Grade(tool.grade)])


def _get_kind(section: str, name: str) -> ToolKind:
    kind = next(kind for kind in ToolKind if SECTION_BY_KIND[kind] == section)
    return ToolKind.TEMPLATE if kind is ToolKind.RESOURCE and "{" in name else kind


def list_unmatched_grades(server: Server, given: Mapping[str, Node]) -> Iterator[str]:
    """Yield what is wrong with each of a discovered server's grades that matches nothing it offers."""
    tools = list(server.tools.all())
    # The placeholder that an earlier file made for a name goes on standing in for it.
    placeholders = {tool.name for tool in tools if not was_found(tool)}
    for section, entries in _group_by_section(given).items():
        offered = [tool for tool in tools if tool.seen_id and SECTION_BY_KIND[ToolKind(tool.kind)] == section]
        own_names = {tool.exposed_name: tool.name for tool in offered}
        offered_names = {*own_names, *own_names.values()}
        for key in entries:
            names = [key] if key in offered_names else split_names(key)
            for name in names:
                if name in placeholders and name in own_names:
                    yield _format_placeholder_warning(name, own_names[name], entries)
                elif name not in offered_names:
                    is_matched = is_pattern(name) and match_grade_pattern(name, server.slug, offered)
                    if not is_matched:
                        yield build_no_match_flag(name).text


def _format_placeholder_warning(name: str, own_name: str, entries: Mapping[str, Node]) -> str:
    if own_name in _list_names(entries):
        text = _('"%(name)s" has no effect, because "%(own)s" is the same tool. Remove the first.')
    else:
        text = _('"%(name)s" has no effect until `apply --confirm-names` lets it grade "%(own)s".')
    return text % {"name": name, "own": own_name}


def export_grades(server: Server) -> Json:
    """Return a server's grades by section, with the fingerprints of the definitions that they accept."""
    grades: Json = {section: dict(patterns) for section, patterns in server.first_grades.items()}
    fingerprints: Json = {}
    for tool in sorted(server.tools.all(), key=lambda tool: tool.name):
        section = SECTION_BY_KIND[ToolKind(tool.kind)]
        if is_turned_down(tool):
            grades.setdefault(section, {})[tool.name] = {REFUSE: True} | keys_and_defaults.export_row(
                tool, keys_and_defaults.TOOL
            )
        elif tool.grade:
            settings = keys_and_defaults.export_row(tool, keys_and_defaults.TOOL)
            grades.setdefault(section, {})[tool.name] = {"grade": tool.grade} | settings if settings else tool.grade
            if fingerprint := tool.reviewed_id or tool.expected:
                fingerprints.setdefault(section, {})[tool.name] = fingerprint
    for sections in (grades, fingerprints):
        sections.update(sections.get(INSTRUCTIONS, {}))  # That key has no names below it.
    return grades | keys_and_defaults.drop_empty(fingerprints=fingerprints)
