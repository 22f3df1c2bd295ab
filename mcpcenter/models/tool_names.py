"""Checking the names of tools in a row when it is saved, and flagging those that match nothing later."""

import difflib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from mcpcenter.models.base import AuditedModel
from mcpcenter.models.servers import Server
from mcpcenter.models.tools import Tool
from mcpcenter.policy.patterns import is_pattern
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.tools.name_matching import (
    EITHER_NAME,
    OWN_NAME,
    PENDING_NAME,
    AmbiguousNameError,
    KnownTool,
    NameScope,
    ToolDirectory,
    ToolNameMatcher,
    build_either_name_matcher,
    format_exposed_prefix,
    split_names,
)
from mcpcenter.policy.types import SECTION_BY_KIND, ToolKind

MAX_SHOWN_NAMES = 5


def suggest_name(name: str, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(name, known, n=1):
        return _('Did you mean "%(name)s"?') % {"name": close[0]}
    return _("Choose from: %(names)s.") % {"names": ", ".join(known)} if 0 < len(known) <= 30 else ""


def format_unknown_tool(name: str, tools: Iterable[KnownTool], section: str = "tools") -> str:
    """Return the error for a name that matches none of the tools, with the likeliest one."""
    offered = [tool for tool in tools if tool.is_offered]
    own = sorted({tool.name for tool in offered})
    close = difflib.get_close_matches(name, {*own, *(tool.exposed_name for tool in offered)}, n=1)
    by_section = {
        "resources": _('There is no resource "%(name)s".'),
        "prompts": _('There is no prompt "%(name)s".'),
        "skills": _('There is no skill "%(name)s".'),
    }
    text = by_section.get(section, _('There is no tool "%(name)s".')) % {"name": name}
    return f"{text} {suggest_name(name, close or own)}".strip()


def load_tool_directory(
    tools: QuerySet[Tool] | None = None, *, with_skills: bool = True, undiscovered: Collection[str] = ()
) -> ToolDirectory:
    """Read the names of these tools, or of all. `undiscovered` adds servers whose tools are about to be replaced."""
    servers = list(Server.objects.values_list("pk", "slug", "first_discovered_at"))
    slugs = {pk: slug for pk, slug, _discovered_at in servers}
    rows = Tool.objects.all() if tools is None else tools
    fields = ("pk", "server", "kind", "name", "exposed_name", "seen", "reviewed", "grade")
    columns = rows.order_by("pk").values_list(*fields)
    known = [
        KnownTool(
            *(pk, slugs[server], SECTION_BY_KIND[ToolKind(kind)], name, exposed_name),
            is_template=kind == ToolKind.TEMPLATE,
            is_offered=bool(seen),
            was_found=bool(seen or reviewed),
            grade=grade,
        )
        for pk, server, kind, name, exposed_name, seen, reviewed, grade in columns
        if server in slugs
    ]
    skills = apps.get_model("mcpcenter", "Skill").objects.values_list("pk", "name") if with_skills else ()
    known += [
        KnownTool(-pk, SKILLS_SERVER, "skills", name, format_exposed_prefix(SKILLS_SERVER) + name)
        for pk, name in skills
    ]
    waiting = {slug for _pk, slug, discovered_at in servers if discovered_at is None}
    return ToolDirectory(known, list(slugs.values()), waiting.union(undiscovered))


class NameFlag(NamedTuple):
    text: str
    can_be_confirmed: bool = False


class ToolNamingModel(AuditedModel):
    """A row with lists that name tools. Either name of a tool matches, which suits a row that gives no access."""

    name_fields: ClassVar[tuple[str, ...]] = ("tools",)

    # The rows that this one replaces, if not its own stored version. Entries that they had are not checked again.
    replaces: Sequence[Any] | None = None
    # The names to check against, from one who saves many rows or knows which servers are about to change.
    directory: ToolDirectory | None = None

    class Meta:
        abstract = True

    @property
    def filled_name_fields(self) -> list[str]:
        return [field for field in self.name_fields if getattr(self, field)]

    @property
    def name_context(self) -> object:
        """What the meaning of an entry depends on. When it changes, every entry is checked as a new one."""
        return getattr(self, "server_id", None)

    def gives_access(self, field: str) -> bool:
        return False

    def explain_exclusion(self, text: str, tools: list[KnownTool]) -> str:
        """Return why the row's other fields leave out all these matches of an entry, or an empty text."""
        return ""

    def get_sections(self, field: str, text: str) -> tuple[str, ...]:
        """Return what kinds of thing an entry of the field can name."""
        return ("tools",)

    def get_scope(self, field: str, text: str, directory: ToolDirectory) -> NameScope:
        return directory.get_scope(self.server_slug, self.get_sections(field, text))

    def load_own_directory(self) -> ToolDirectory:
        """Read the names that this row may use."""
        slug = self.server_slug
        tools = Tool.objects.filter(server__slug=slug) if slug else None
        return load_tool_directory(tools, with_skills=not slug)

    def build_tool_names(self, field: str) -> ToolNameMatcher:
        return build_either_name_matcher(getattr(self, field))

    def list_earlier_versions(self) -> list[Self]:
        if self.replaces is not None:
            rows = self.replaces
        else:
            rows = [] if self._state.adding else list(type(self)._default_manager.filter(pk=self.pk))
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
                entries += [text] if text in kept[field] else self._checked(field, text, kept[field], directory)
            setattr(self, field, list(dict.fromkeys(entries)))
        self._read_names(earlier, kept, directory)

    def _read_names(self, earlier: list[Self], kept: dict[str, set[str]], directory: ToolDirectory) -> None:
        """Fix how each entry is read. Here both names match, so there is nothing to fix."""

    def _checked(self, field: str, text: str, kept: set[str], directory: ToolDirectory) -> list[str]:
        names = self.get_scope(field, text, directory).split(text)
        if not names:
            raise ValidationError({field: _('"%(name)s" names nothing. Write a name, or remove it.') % {"name": text}})
        for name in names:
            scope = self.get_scope(field, name, directory)
            if not (
                name in kept
                or is_pattern(name)
                or scope.may_be_discovered(name)
                or scope.find_matches(name, EITHER_NAME)
            ):
                raise ValidationError({field: _misplaced(name, scope, directory) or self._unknown(field, name, scope)})
        return names

    def _unknown(self, field: str, name: str, scope: NameScope) -> str:
        error = format_unknown_tool(name, scope.tools, field)
        if self.gives_access(field):
            return error
        advice = _('If it is still to come, write a pattern, such as "%(name)s*".') % {"name": name}
        return f"{error} {advice}"

    def list_flags(self, directory: ToolDirectory) -> list[NameFlag]:
        """Return what is wrong with each entry that has no effect."""
        entries = [(field, text) for field in self.name_fields for text in getattr(self, field)]
        return [flag for field, text in entries for flag in self._flags_of(field, text, directory)]

    def _flags_of(self, field: str, text: str, directory: ToolDirectory) -> Iterator[NameFlag]:
        for name in self.get_scope(field, text, directory).split(text) or [text]:
            scope = self.get_scope(field, name, directory)
            if tools := scope.find_offered_matches(name, EITHER_NAME):
                yield from self._flags_if_excluded(name, tools)
            elif not scope.awaits_discovery(name):
                yield build_no_match_flag(name)

    def _flags_if_excluded(self, text: str, tools: list[KnownTool]) -> list[NameFlag]:
        reason = self.explain_exclusion(text, tools)
        return [NameFlag(reason)] if reason else []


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


def split_names_in_state(state: dict[str, Any], fields: Iterable[str]) -> dict[str, Any]:
    """Return a row's recorded state with its lists of names as saving it would usually leave them."""
    split = {field: [name for text in state[field] for name in split_names(text) or [text]] for field in fields}
    return state | {field: list(dict.fromkeys(names)) for field, names in split.items()}


def format_tool_list(tools: list[KnownTool]) -> str:
    names = sorted({tool.exposed_name for tool in tools})
    more = len(names) - MAX_SHOWN_NAMES
    return ", ".join(names[:MAX_SHOWN_NAMES]) + (f" (+{more})" if more > 0 else "")


def build_no_match_flag(text: str) -> NameFlag:
    return NameFlag(_('"%(name)s" matches nothing that is offered now, so it has no effect.') % {"name": text})


def _misplaced(name: str, scope: NameScope, directory: ToolDirectory) -> str:
    """Return the error for the name of something of another kind, such as a skill among tools."""
    for tool in directory.tools:
        if name in (tool.name, tool.exposed_name) and tool.was_found and scope.server in (None, tool.server):
            told = {"name": name, "section": tool.section}
            return _('"%(name)s" is one of the `%(section)s`, which this list does not take.') % told
    return ""


def _ambiguity(field: str, text: str, clash: AmbiguousNameError) -> str:
    own, exposed = clash.by_own_name, clash.by_exposed_name
    told = _(
        '"%(name)s" could mean "%(own)s" of %(own_server)s or "%(other)s" of %(other_server)s. '
        "Write `%(first)s` for the first, or `%(second)s` for the second."
    )
    return told % {
        "name": text,
        "own": own.name,
        "own_server": own.server,
        "other": exposed.name,
        "other_server": exposed.server,
        "first": _as_written(own.server, field, own.exposed_name),
        "second": _as_written(exposed.server, field, exposed.name),
    }


def _as_written(server: str, field: str, name: str) -> str:
    """Return a row that names one tool, as a policy file has it."""
    return f"{{server: {server}, {field}: [{json.dumps(name, ensure_ascii=False)}]}}"
