"""Todo."""

from collections.abc import Iterator
from typing import ClassVar, Self

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext as _

from mcpcenter.models.name_errors import NameFlag, _ambiguity, build_no_match_flag, format_tool_list
from mcpcenter.models.tool_names import ToolNamingModel
from mcpcenter.policy.tools.name_matching import (
    OWN_NAME,
    PENDING_NAME,
    AmbiguousNameError,
    NameScope,
    ToolDirectory,
    ToolNameMatcher,
)


class AccessGrantingModel(ToolNamingModel):
    """A row whose names can give access. Each entry matches only by the name that it meant when it was saved."""

    # By field and entry. An entry without one was stored when only `usual_reading` existed, and is read that way.
    readings = models.JSONField(default=dict, blank=True, editable=False)

    default_reading: ClassVar[str] = OWN_NAME

    class Meta:
        abstract = True

    def gives_access(self, field: str) -> bool:
        return True

    def resolve(self, text: str, scope: NameScope) -> str:
        """Return the reading that the entry would get today. Raises Ambiguous."""
        return scope.choose_grant_reading(text)

    def get_reading(self, field: str, text: str) -> str:
        return str(self.readings.get(field, {}).get(text, self.default_reading))

    def build_tool_names(self, field: str) -> ToolNameMatcher:
        if not self.gives_access(field):
            return super().build_tool_names(field)
        return ToolNameMatcher({text: self.get_reading(field, text) for text in getattr(self, field)})

    def _read_names(self, earlier: list[Self], kept: dict[str, set[str]], directory: ToolDirectory) -> None:
        # Code that makes a row may say itself how the entries are read.
        sources = [*earlier, self] if self._state.adding else earlier
        readings: dict[str, dict[str, str]] = {}
        for field in filter(self.gives_access, self.filled_name_fields):
            known = {text: reading for row in sources for text, reading in row.readings.get(field, {}).items()}
            for text in getattr(self, field):
                if text not in known and text not in kept[field]:
                    known[text] = self._resolve_or_refuse(field, text, directory)
                if text in known:
                    readings.setdefault(field, {})[text] = known[text]
        self.readings = readings

    def _resolve_or_refuse(self, field: str, text: str, directory: ToolDirectory) -> str:
        try:
            return self.resolve(text, self.get_scope(field, text, directory))
        except AmbiguousNameError as clash:
            raise ValidationError({field: _ambiguity(field, text, clash)}) from None

    def _resolve_or_wait(self, field: str, text: str, directory: ToolDirectory) -> str:
        try:
            return self.resolve(text, self.get_scope(field, text, directory))
        except AmbiguousNameError:
            return PENDING_NAME

    def resolve_pending_readings(self, directory: ToolDirectory) -> dict[str, dict[str, str]]:
        """Return the readings, with those that waited for a discovery decided where they now can be."""
        return {
            field: {
                text: self._resolve_or_wait(field, text, directory) if reading == PENDING_NAME else reading
                for text, reading in readings.items()
            }
            for field, readings in self.readings.items()
        }

    def _once_confirmed(self, field: str, text: str, directory: ToolDirectory) -> dict[str, str]:
        """Return the entries and readings that would replace an entry that has no effect, if they would have one."""
        scope = self.get_scope(field, text, directory)
        if self.get_reading(field, text) != self.default_reading or scope.find_offered_matches(
            text, self.default_reading
        ):
            return {}
        fresh = {name: self._resolve_or_wait(field, name, directory) for name in scope.split(text)}
        has_effect = any(scope.find_offered_matches(name, reading) for name, reading in fresh.items())
        return fresh if has_effect else {}

    def confirm(self, directory: ToolDirectory) -> None:
        """Let the entries take effect that match nothing as they are read, and would match if they were typed now."""
        for field in filter(self.gives_access, self.filled_name_fields):
            entries, readings = [], dict(self.readings.get(field, {}))
            for text in getattr(self, field):
                if fresh := self._once_confirmed(field, text, directory):
                    readings.pop(text, None)
                entries += list(fresh) or [text]
                readings = fresh | readings
            setattr(self, field, list(dict.fromkeys(entries)))
            if readings:
                self.readings = self.readings | {field: readings}

    def _flags_of(self, field: str, text: str, directory: ToolDirectory) -> Iterator[NameFlag]:
        scope = self.get_scope(field, text, directory)
        if not self.gives_access(field):
            yield from super()._flags_of(field, text, directory)
        elif fresh := self._once_confirmed(field, text, directory):
            tools = [tool for name, reading in fresh.items() for tool in scope.find_offered_matches(name, reading)]
            told = _('"%(name)s" has no effect until an administrator confirms it. It would then cover: %(tools)s.')
            yield NameFlag(told % {"name": text, "tools": format_tool_list(tools)}, can_be_confirmed=True)
        elif tools := scope.find_offered_matches(text, self.get_reading(field, text)):
            yield from self._flags_if_excluded(text, tools)
        else:
            try:
                self.resolve(text, scope)
            except AmbiguousNameError as clash:
                yield NameFlag(_ambiguity(field, text, clash))
            else:
                yield from [] if scope.awaits_discovery(text) else [build_no_match_flag(text)]
