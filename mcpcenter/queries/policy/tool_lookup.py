"""This module finds tools by the names that people type: the server's own name, or the one that hosts see."""

from collections.abc import Iterable

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from mcpcenter import models
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import ToolKind
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.policy_snapshot import snapshot


def find_tool_by_either_name(policy: snapshot.CenterSnapshot, name: str, known: Iterable[Tool]) -> Tool | None:
    """Return the tool with this name for hosts, or else the one among `known` that has it as its own name.

    Raise ValidationError if several of `known` have that name.
    """
    if tool := policy.find_tool(ToolKind.TOOL, name):
        return tool
    found = [tool for tool in known if tool.kind is ToolKind.TOOL and tool.name == name]
    if len(found) > 1:
        values = {"name": name, "names": ", ".join(sorted(tool.exposed_name for tool in found))}
        raise ValidationError({"tool": _('Several tools are named "%(name)s". Write one of: %(names)s.') % values})
    return found[0] if found else None


def list_visible_tools(policy: snapshot.CenterSnapshot, actor: Actor) -> list[Tool]:
    """Return the tools that the actor may see, and the skills."""
    ids = set(select_visible(actor, models.Tool).values_list("pk", flat=True))
    return [tool for tool in policy.tools if tool.kind is ToolKind.TOOL and (tool.skill or tool.id in ids)]
