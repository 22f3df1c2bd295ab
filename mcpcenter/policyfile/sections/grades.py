"""A server's grades, in and out."""

from collections.abc import Iterator, Mapping

from django.utils.translation import gettext as _

from mcpcenter.actions.servers.tool_review import ToolsDraft, match_grade_pattern, set_grade, turn_down, was_found
from mcpcenter.models import Server, Tool
from mcpcenter.models.name_errors import build_no_match_flag
from mcpcenter.policy.patterns import is_pattern
from mcpcenter.policy.tools.name_matching import split_names
from mcpcenter.policy.types import GRADE_RANKS, SECTION_BY_KIND, SECTIONS, Grade, Json, ToolKind
from mcpcenter.policyfile import schema
from mcpcenter.policyfile.yaml_nodes import Node
from mcpcenter.queries.servers.tool_review import is_turned_down

INSTRUCTIONS = ToolKind.INSTRUCTIONS.value
KEYS = (*SECTIONS, INSTRUCTIONS, "fingerprints")
REFUSE = "refuse"


def _by_section(given: Mapping[str, Node]) -> dict[str, dict[str, Node]]:
    """A server has only one text of instructions, so that key needs no name below it."""
    named = {section: given[section].entries() for section in SECTIONS if section in given}
    return named | ({INSTRUCTIONS: {INSTRUCTIONS: given[INSTRUCTIONS]}} if INSTRUCTIONS in given else {})


def _patterns(named: Mapping[str, Node]) -> dict[str, Node]:
    return {name: node for key, node in named.items() for name in split_names(key) if is_pattern(name)}


def _grade_of_pattern(node: Node) -> str:
    if node.is_mapping and REFUSE in node.entries():
        raise node.build_error(_("a pattern cannot be turned down. Name each tool, or deny the pattern in a role."))
    if node.is_mapping:
        raise node.build_error(_("a pattern takes only a grade, such as `high`. Name a tool to give it settings."))
    return node.choice(schema.GRADES)


def read_first_grades(given: Mapping[str, Node]) -> Json:
    patterns = {
        section: {name: _grade_of_pattern(node) for name, node in _patterns(named).items()}
        for section, named in _by_section(given).items()
    }
    return {section: named for section, named in patterns.items() if named}


def draft_grades(server: Server, given: Mapping[str, Node], *, prune: bool, confirm_names: bool) -> ToolsDraft:
    """Return the server's tools as the file wants them. A file may grade a tool that is still to come."""
    draft = ToolsDraft(server)
    graded = _by_section(given)
    fingerprints = (
        _by_section(given["fingerprints"].fields([*SECTIONS, INSTRUCTIONS])) if "fingerprints" in given else {}
    )
    for name in SECTION_BY_KIND.values() if prune else graded:
        section = _Section(draft, name, graded.get(name, {}), fingerprints.get(name, {}), confirm_names)
        section.grade_named()
        section.drop_replaced_placeholders()
        if prune:
            section.ungrade_others()
    return draft


class _Section:
    """The grades that a file gives to one server's tools, prompts, resources or instructions."""

    def __init__(
        self,
        draft: ToolsDraft,
        name: str,
        named: Mapping[str, Node],
        fingerprints: Mapping[str, Node],
        confirm_names: bool,
    ) -> None:
        self.confirm_names = confirm_names
        self.draft = draft
        self.name = name
        self.named = named
        self.fingerprints = fingerprints
        self.tools = [tool for (kind, _name), tool in draft.tools.items() if SECTION_BY_KIND[kind] == name]
        self.by_exposed_name = {tool.exposed_name: tool for tool in self.tools if was_found(tool)}
        self.lines: dict[str, int] = {}  # Where each tool is named, by its name for hosts.

    def grade_named(self) -> None:
        for key, node in self.named.items():
            is_whole = self._own(key) or key in self.fingerprints
            for name in [key] if is_whole else split_names(key):
                if not is_pattern(name):
                    self._grade(name, node)

    def drop_replaced_placeholders(self) -> None:
        """Drop each row that stands under the name for hosts of a tool that the file now grades."""
        for tool in list(self.tools):
            is_replaced = tool.name in self.by_exposed_name and tool.name in self.lines
            if is_replaced and not was_found(tool) and tool.exposed_name not in self.lines:
                self.tools.remove(tool)
                self.draft.drop(tool)

    def ungrade_others(self) -> None:
        slug = self.draft.server.slug
        matched = {
            tool.exposed_name
            for pattern in _patterns(self.named)
            for tool in match_grade_pattern(pattern, slug, self.tools)
        }
        for tool in self.tools:
            if tool.exposed_name not in self.lines and tool.exposed_name not in matched:
                set_grade(tool, "")

    def _own(self, name: str) -> Tool | None:
        return self.draft.tools.get((_kind_of(self.name, name), name))

    def _tool(self, name: str, node: Node, is_refused: bool, grade: str) -> Tool:
        own, exposed = self._own(name), self.by_exposed_name.get(name)
        if own and exposed and not was_found(own):
            # The name has so far graded a placeholder, to no effect. It must not begin to give access unasked.
            may_move = self.confirm_names or not _gives_access(grade, exposed)
            return exposed if may_move and exposed.name not in _names_in(self.named) else own
        if own and exposed:
            # A server must not get a new tool graded by giving it the name that the file has for another.
            is_meant = own.grade or is_refused or exposed.name in self.named or self._is_fingerprint_of(own)
            if not is_meant:
                text = _('"%(name)s" could mean two tools. Write "%(own_exposed)s" or "%(other)s".')
                raise node.build_error(text % {"name": name, "own_exposed": own.exposed_name, "other": exposed.name})
        return own or exposed or self.draft.get_or_add(_kind_of(self.name, name), name)

    def _is_fingerprint_of(self, tool: Tool) -> bool:
        return tool.name in self.fingerprints and self.fingerprints[tool.name].text() == tool.seen_id

    def _grade(self, name: str, node: Node) -> None:
        settings = node.fields(["grade", REFUSE, *schema.TOOL]) if node.is_mapping else {"grade": node}
        is_refused = REFUSE in settings and settings[REFUSE].boolean()
        if is_refused and "grade" in settings:
            raise node.build_error(_("a tool that is turned down has no grade. Leave out `grade` or `refuse`."))
        grade = settings["grade"].choice(schema.GRADES) if "grade" in settings else ""
        tool = self._tool(name, node, is_refused, grade)
        if tool.exposed_name in self.lines:
            raise node.build_error(
                _("this tool already stands on line %(line)d.") % {"line": self.lines[tool.exposed_name]}
            )
        self.lines[tool.exposed_name] = node.line
        schema.fill_row(tool, schema.TOOL, settings)
        expected = self.fingerprints.get(name) or self.fingerprints.get(tool.name)
        if not (expected or self._own(tool.exposed_name)):
            expected = self.fingerprints.get(tool.exposed_name)
        if expected and expected.text() not in (tool.reviewed_id, tool.refused):
            tool.expected = expected.text()
        with node.locate_errors():
            if is_refused:
                turn_down(tool)
            else:
                if REFUSE in settings and is_turned_down(tool):
                    tool.refused = ""
                set_grade(tool, grade if "grade" in settings else tool.grade)
            tool.clean_fields(exclude=["server", "reviewed", "seen"])


def _names_in(named: Mapping[str, Node]) -> set[str]:
    return {name for key in named for name in (key, *split_names(key))}


def _gives_access(grade: str, tool: Tool) -> bool:
    """Return whether the grade would be the tool's first, or lower than the one that it has."""
    return bool(grade) and (not tool.grade or GRADE_RANKS[Grade(grade)] < GRADE_RANKS[Grade(tool.grade)])


def _kind_of(section: str, name: str) -> ToolKind:
    kind = next(kind for kind in ToolKind if SECTION_BY_KIND[kind] == section)
    return ToolKind.TEMPLATE if kind is ToolKind.RESOURCE and "{" in name else kind


def list_unmatched_grades(server: Server, given: Mapping[str, Node]) -> Iterator[str]:
    """Yield what is wrong with each of a discovered server's grades that matches nothing it offers."""
    tools = list(server.tools.all())
    for section, named in _by_section(given).items():
        offered = [tool for tool in tools if tool.seen_id and SECTION_BY_KIND[ToolKind(tool.kind)] == section]
        names = {name for tool in offered for name in (tool.name, tool.exposed_name)}
        # The row that an earlier file made for a name goes on standing in for it.
        awaited = {tool.name for tool in tools if not was_found(tool)}
        meant = {tool.exposed_name: tool.name for tool in offered}
        for key in named:
            for name in [key] if key in names else split_names(key):
                if name in awaited and name in meant:
                    if meant[name] in _names_in(named):
                        text = _('"%(name)s" has no effect, because "%(own)s" is the same tool. Remove the first.')
                    else:
                        text = _('"%(name)s" has no effect until `apply --confirm-names` lets it grade "%(own)s".')
                    yield text % {"name": name, "own": meant[name]}
                elif name not in names and not (is_pattern(name) and match_grade_pattern(name, server.slug, offered)):
                    yield build_no_match_flag(name).text


def export_grades(server: Server) -> Json:
    grades: Json = {section: dict(patterns) for section, patterns in server.first_grades.items()}
    fingerprints: Json = {}
    for tool in sorted(server.tools.all(), key=lambda tool: tool.name):
        section = SECTION_BY_KIND[ToolKind(tool.kind)]
        if is_turned_down(tool):
            grades.setdefault(section, {})[tool.name] = {REFUSE: True} | schema.export_row(tool, schema.TOOL)
        elif tool.grade:
            settings = schema.export_row(tool, schema.TOOL)
            grades.setdefault(section, {})[tool.name] = {"grade": tool.grade} | settings if settings else tool.grade
            if fingerprint := tool.reviewed_id or tool.expected:
                fingerprints.setdefault(section, {})[tool.name] = fingerprint
    for sections in (grades, fingerprints):
        sections.update(sections.get(INSTRUCTIONS, {}))
    return grades | ({"fingerprints": fingerprints} if fingerprints else {})
