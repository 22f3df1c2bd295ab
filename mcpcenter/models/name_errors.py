"""Todo."""

import difflib
import json
from collections.abc import Collection, Iterable
from typing import NamedTuple

from django.utils.translation import gettext as _

from mcpcenter.policy.tools.name_matching import (
    AmbiguousNameError,
    KnownTool,
    NameScope,
    ToolDirectory,
)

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


class NameFlag(NamedTuple):
    text: str
    can_be_confirmed: bool = False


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
