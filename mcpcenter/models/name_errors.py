"""This module words the errors and warnings about tool names that match nothing or are ambiguous."""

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
MAX_LISTED_CHOICES = 30


def suggest_name(name: str, known: Collection[str]) -> str:
    """Return a sentence that offers the closest known name, or else all of them if they are few, or else ""."""
    if close_matches := difflib.get_close_matches(name, known, n=1):
        return _('Did you mean "%(name)s"?') % {"name": close_matches[0]}
    if 0 < len(known) <= MAX_LISTED_CHOICES:
        return _("Choose from: %(names)s.") % {"names": ", ".join(known)}
    return ""


def format_unknown_tool(name: str, tools: Iterable[KnownTool], section: str = "tools") -> str:
    """Return the error for a name that matches none of the tools, with the likeliest one."""
    offered = [tool for tool in tools if tool.is_offered]
    own = sorted({tool.name for tool in offered})
    close_matches = difflib.get_close_matches(name, {*own, *(tool.exposed_name for tool in offered)}, n=1)
    by_section = {
        "resources": _('There is no resource "%(name)s".'),
        "prompts": _('There is no prompt "%(name)s".'),
        "skills": _('There is no skill "%(name)s".'),
    }
    text = by_section.get(section, _('There is no tool "%(name)s".')) % {"name": name}
    return f"{text} {suggest_name(name, close_matches or own)}".strip()


class NameFlag(NamedTuple):
    """A flag warns that a name in a row has no effect. An administrator may be able to confirm it, to give it one."""

    text: str
    can_be_confirmed: bool = False


def format_tool_list(tools: list[KnownTool]) -> str:
    """Return the first few of the tools' names for hosts, and how many more there are."""
    names = sorted({tool.exposed_name for tool in tools})
    more = len(names) - MAX_SHOWN_NAMES
    return ", ".join(names[:MAX_SHOWN_NAMES]) + (f" (+{more})" if more > 0 else "")


def build_no_match_flag(text: str) -> NameFlag:
    return NameFlag(_('"%(name)s" matches nothing that is offered now, so it has no effect.') % {"name": text})


def format_misplaced_name(name: str, scope: NameScope, directory: ToolDirectory) -> str:
    """Return the error for the name of something of another kind, such as a skill among tools."""
    for tool in directory.tools:
        if name in (tool.name, tool.exposed_name) and tool.was_found and scope.server in (None, tool.server):
            values = {"name": name, "section": tool.section}
            return _('"%(name)s" is one of the `%(section)s`, which this list does not take.') % values
    return ""


def format_ambiguous_name(field: str, text: str, error: AmbiguousNameError) -> str:
    """Return the error for an entry that could mean two tools, with how to write each."""
    own = error.by_own_name
    exposed = error.by_exposed_name
    message = _(
        '"%(name)s" could mean "%(own)s" of %(own_server)s or "%(other)s" of %(other_server)s. '
        "Write `%(first)s` for the first, or `%(second)s` for the second."
    )
    return message % {
        "name": text,
        "own": own.name,
        "own_server": own.server,
        "other": exposed.name,
        "other_server": exposed.server,
        "first": _format_policy_entry(own.server, field, own.exposed_name),
        "second": _format_policy_entry(exposed.server, field, exposed.name),
    }


def _format_policy_entry(server: str, field: str, name: str) -> str:
    """Return a row that names one tool, as a policy file has it."""
    return f"{{server: {server}, {field}: [{json.dumps(name, ensure_ascii=False)}]}}"
