"""This module checks the tool names in a row when it is saved, and flags those that match nothing later."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from mcpcenter.models.base import AuditedModel
from mcpcenter.models.name_errors import NameFlag, build_no_match_flag, format_misplaced_name, format_unknown_tool
from mcpcenter.models.tool_directory import load_tool_directory
from mcpcenter.models.tools import Tool
from mcpcenter.policy.patterns import is_pattern
from mcpcenter.policy.tools.name_matching import (
    EITHER_NAME,
    KnownTool,
    NameScope,
    ToolDirectory,
    ToolNameMatcher,
    build_either_name_matcher,
    split_names,
)


class ToolNamingModel(AuditedModel):
    """This is the base of tables that have lists of tool names or patterns, each of which is called an entry.

    An entry matches a tool by either of its names, which suits a row that gives no access.
    """

    name_fields: ClassVar[tuple[str, ...]] = ("tools",)

    # The rows that this one replaces, if not its own stored version. Entries that they had are not checked again.
    replaces: Sequence[Any] | None = None
    # The names to check against. A caller sets it if it saves many rows, or knows which servers are about to change.
    directory: ToolDirectory | None = None

    class Meta:
        abstract = True

    @property
    def filled_name_fields(self) -> list[str]:
        return [field for field in self.name_fields if getattr(self, field)]

    @property
    def name_context(self) -> object:
        """Return what the meaning of an entry depends on. When it changes, every entry is checked as a new one."""
        return getattr(self, "server_id", None)

    def gives_access(self, field: str) -> bool:
        """Return whether the entries of this field let someone use or approve the tools that they name."""
        return False

    def explain_exclusion(self, text: str, tools: list[KnownTool]) -> str:
        """Return why the row's other fields leave out all these matches of an entry, or an empty text."""
        return ""

    def get_sections(self, field: str, text: str) -> tuple[str, ...]:
        """Return what kinds of thing an entry of the field can name."""
        return ("tools",)

    def get_scope(self, field: str, text: str, directory: ToolDirectory) -> NameScope:
        """Return the tools among which an entry of the field is looked up."""
        return directory.get_scope(self.server_slug, self.get_sections(field, text))

    def load_own_directory(self) -> ToolDirectory:
        """Read the names that this row may use."""
        slug = self.server_slug
        tools = Tool.objects.filter(server__slug=slug) if slug else None
        return load_tool_directory(tools, with_skills=not slug)

    def build_tool_names(self, field: str) -> ToolNameMatcher:
        """Return a matcher for the tools that the field names."""
        return build_either_name_matcher(getattr(self, field))

    def list_earlier_versions(self) -> list[Self]:
        """Return the stored rows that this one replaces, if their entries mean the same as its own."""
        if self.replaces is not None:
            rows = self.replaces
        elif self._state.adding:
            rows = []
        else:
            rows = list(type(self)._default_manager.filter(pk=self.pk))
        return [row for row in rows if row.name_context == self.name_context]

    def clean_names(self) -> None:
        """Split and check the entries that are new. Those that were stored before stay as they are."""
        earlier = self.list_earlier_versions() if self.filled_name_fields else []
        kept = {field: {text for row in earlier for text in getattr(row, field)} for field in self.name_fields}
        changed = [field for field in self.filled_name_fields if not kept[field].issuperset(getattr(self, field))]
        directory = (self.directory or self.load_own_directory()) if changed else ToolDirectory((), (), ())
        for field in changed:
            entries: list[str] = []
            for text in getattr(self, field):
                entries += (
                    [text] if text in kept[field] else self._split_and_validate(field, text, kept[field], directory)
                )
            setattr(self, field, list(dict.fromkeys(entries)))
        self._assign_readings(earlier, kept, directory)

    def _assign_readings(self, earlier: list[Self], kept: dict[str, set[str]], directory: ToolDirectory) -> None:
        """Decide by which of a tool's names each entry matches. Here both do, so there is nothing to decide."""

    def _split_and_validate(self, field: str, text: str, kept: set[str], directory: ToolDirectory) -> list[str]:
        """Return the names in an entry, or raise ValidationError if a new one matches no tool and never will."""
        names = self.get_scope(field, text, directory).split(text)
        if not names:
            raise ValidationError({field: _('"%(name)s" names nothing. Write a name, or remove it.') % {"name": text}})
        for name in names:
            scope = self.get_scope(field, name, directory)
            is_exempt = name in kept or is_pattern(name) or scope.may_be_discovered(name)
            if not is_exempt and not scope.find_matches(name, EITHER_NAME):
                error = format_misplaced_name(name, scope, directory) or self._format_unknown_name(field, name, scope)
                raise ValidationError({field: error})
        return names

    def _format_unknown_name(self, field: str, name: str, scope: NameScope) -> str:
        error = format_unknown_tool(name, scope.tools, field)
        if self.gives_access(field):
            return error
        advice = _('If it is still to come, write a pattern, such as "%(name)s*".') % {"name": name}
        return f"{error} {advice}"

    def list_flags(self, directory: ToolDirectory) -> list[NameFlag]:
        """Return what is wrong with each entry that has no effect."""
        entries = [(field, text) for field in self.name_fields for text in getattr(self, field)]
        return [flag for field, text in entries for flag in self._iter_entry_flags(field, text, directory)]

    def _iter_entry_flags(self, field: str, text: str, directory: ToolDirectory) -> Iterator[NameFlag]:
        for name in self.get_scope(field, text, directory).split(text) or [text]:
            scope = self.get_scope(field, name, directory)
            if tools := scope.find_offered_matches(name, EITHER_NAME):
                yield from self._list_exclusion_flags(name, tools)
            elif not scope.awaits_discovery(name):
                yield build_no_match_flag(name)

    def _list_exclusion_flags(self, text: str, tools: list[KnownTool]) -> list[NameFlag]:
        reason = self.explain_exclusion(text, tools)
        return [NameFlag(reason)] if reason else []


def split_names_in_state(state: dict[str, Any], fields: Iterable[str]) -> dict[str, Any]:
    """Return a row's recorded state with its lists of names as saving it would usually leave them."""
    split_state = dict(state)
    for field in fields:
        names = [name for text in state[field] for name in split_names(text) or [text]]
        split_state[field] = list(dict.fromkeys(names))
    return split_state
