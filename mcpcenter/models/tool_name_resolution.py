"""This module records whether a saved name that gives access means a tool's own name or its name for hosts.

That choice is the entry's reading: the server's own name, the name that hosts see, or pending until a discovery.
"""

from collections.abc import Iterator
from typing import ClassVar, Self

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext as _

from mcpcenter.models.name_errors import NameFlag, build_no_match_flag, format_ambiguous_name, format_tool_list
from mcpcenter.models.tool_name_checks import ToolNamingModel
from mcpcenter.policy.tools.name_matching import (
    OWN_NAME,
    PENDING_NAME,
    AmbiguousNameError,
    NameScope,
    ToolDirectory,
    ToolNameMatcher,
)


class AccessGrantingModel(ToolNamingModel):
    """This is the base of tables whose names give access. An entry matches only by the name it meant when saved."""

    # By field and entry. An entry without one was stored when only `default_reading` existed, and is read that way.
    readings = models.JSONField(default=dict, blank=True, editable=False)

    default_reading: ClassVar[str] = OWN_NAME

    class Meta:
        abstract = True

    def gives_access(self, field: str) -> bool:
        return True

    def choose_reading(self, text: str, scope: NameScope) -> str:
        """Return the reading that the entry would get today. Raise AmbiguousNameError if it could mean two tools."""
        return scope.choose_grant_reading(text)

    def get_reading(self, field: str, text: str) -> str:
        return str(self.readings.get(field, {}).get(text, self.default_reading))

    def build_tool_names(self, field: str) -> ToolNameMatcher:
        if not self.gives_access(field):
            return super().build_tool_names(field)
        return ToolNameMatcher({text: self.get_reading(field, text) for text in getattr(self, field)})

    def _assign_readings(self, earlier: list[Self], kept: dict[str, set[str]], directory: ToolDirectory) -> None:
        # Code that makes a row may say itself how the entries are read.
        sources = [*earlier, self] if self._state.adding else earlier
        readings: dict[str, dict[str, str]] = {}
        for field in filter(self.gives_access, self.filled_name_fields):
            known = {text: reading for row in sources for text, reading in row.readings.get(field, {}).items()}
            for text in getattr(self, field):
                if text not in known and text not in kept[field]:
                    known[text] = self._choose_reading_or_raise(field, text, directory)
                if text in known:
                    readings.setdefault(field, {})[text] = known[text]
        self.readings = readings

    def _choose_reading_or_raise(self, field: str, text: str, directory: ToolDirectory) -> str:
        try:
            return self.choose_reading(text, self.get_scope(field, text, directory))
        except AmbiguousNameError as error:
            raise ValidationError({field: format_ambiguous_name(field, text, error)}) from None

    def _choose_reading_or_pending(self, field: str, text: str, directory: ToolDirectory) -> str:
        try:
            return self.choose_reading(text, self.get_scope(field, text, directory))
        except AmbiguousNameError:
            return PENDING_NAME

    def resolve_pending_readings(self, directory: ToolDirectory) -> dict[str, dict[str, str]]:
        """Return the readings, with those that waited for a discovery decided where they now can be."""
        return {
            field: {
                text: self._choose_reading_or_pending(field, text, directory) if reading == PENDING_NAME else reading
                for text, reading in readings.items()
            }
            for field, readings in self.readings.items()
        }

    def _preview_confirmation(self, field: str, text: str, directory: ToolDirectory) -> dict[str, str]:
        """Return the entries and readings that would replace an entry that has no effect, if they would have one."""
        scope = self.get_scope(field, text, directory)
        reading = self.get_reading(field, text)
        if reading != self.default_reading or scope.find_offered_matches(text, reading):
            return {}
        replacements = {name: self._choose_reading_or_pending(field, name, directory) for name in scope.split(text)}
        has_effect = any(scope.find_offered_matches(name, reading) for name, reading in replacements.items())
        return replacements if has_effect else {}

    def confirm(self, directory: ToolDirectory) -> None:
        """Let the entries take effect that match nothing as they are read, and would match if they were typed now."""
        for field in filter(self.gives_access, self.filled_name_fields):
            entries = []
            readings = dict(self.readings.get(field, {}))
            for text in getattr(self, field):
                if replacements := self._preview_confirmation(field, text, directory):
                    readings.pop(text, None)
                entries += list(replacements) or [text]
                readings = replacements | readings
            setattr(self, field, list(dict.fromkeys(entries)))
            if readings:
                self.readings = self.readings | {field: readings}

    def _iter_entry_flags(self, field: str, text: str, directory: ToolDirectory) -> Iterator[NameFlag]:
        scope = self.get_scope(field, text, directory)
        if not self.gives_access(field):
            yield from super()._iter_entry_flags(field, text, directory)
        elif replacements := self._preview_confirmation(field, text, directory):
            tools = [
                tool for name, reading in replacements.items() for tool in scope.find_offered_matches(name, reading)
            ]
            message = _('"%(name)s" has no effect until an administrator confirms it. It would then cover: %(tools)s.')
            yield NameFlag(message % {"name": text, "tools": format_tool_list(tools)}, can_be_confirmed=True)
        elif tools := scope.find_offered_matches(text, self.get_reading(field, text)):
            yield from self._list_exclusion_flags(text, tools)
        else:
            try:
                self.choose_reading(text, scope)
            except AmbiguousNameError as error:
                yield NameFlag(format_ambiguous_name(field, text, error))
            else:
                if not scope.awaits_discovery(text):
                    yield build_no_match_flag(text)
