"""This module defines the writes that a policy file can call for, and makes them through the ordinary actions."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import assert_never

from mcpcenter.actions import edits
from mcpcenter.actions.credentials.secrets import put_secret
from mcpcenter.actions.row_writes import add_rows
from mcpcenter.actions.servers.discovered_tools import store_catalog
from mcpcenter.actions.servers.name_confirmation import confirm_all_grades, confirm_all_names
from mcpcenter.actions.servers.tool_drafts import ToolChanges
from mcpcenter.models import AuditedModel, Rule, Server, Skill
from mcpcenter.models.tool_directory import load_tool_directory
from mcpcenter.models.tool_name_checks import ToolNamingModel
from mcpcenter.policy.tools.name_matching import ToolDirectory
from mcpcenter.policy.types import Catalog
from mcpcenter.policyfile.yaml_nodes import Node
from mcpcenter.queries.auth.actor import Actor


@dataclass(frozen=True, slots=True)
class SaveRow:
    """This write adds or changes one row. A validation error is reported at `node`."""

    row: AuditedModel
    node: Node


@dataclass(frozen=True, slots=True)
class AddRows:
    """This write adds rows to one table. Tool names that the `replaced` rows had are not checked again."""

    rows: Sequence[tuple[AuditedModel, Node]]
    replaced: Sequence[AuditedModel] = ()


@dataclass(frozen=True, slots=True)
class DeleteRow:
    """This write deletes one row. A validation error is reported at `node`, if there is one."""

    row: AuditedModel
    node: Node | None = None


@dataclass(frozen=True, slots=True)
class PutSecret:
    """This write says which variable or file a secret comes from."""

    name: str
    source: str
    location: str
    node: Node


@dataclass(frozen=True, slots=True)
class SaveGrades:
    """This write saves the grades and settings of one server's tools."""

    changes: ToolChanges


@dataclass(frozen=True, slots=True)
class DiscoverServer:
    """This write lists a server for discovery, and stores its tools if they have been fetched already."""

    server: Server


@dataclass(frozen=True, slots=True)
class ConfirmNames:
    """This write confirms all tool names and grades that wait for an administrator."""


Write = SaveRow | AddRows | DeleteRow | PutSecret | SaveGrades | DiscoverServer | ConfirmNames


class Writer:
    """A writer makes the writes of one application of a policy file, inside its transaction."""

    def __init__(self, by: Actor, catalogs: Mapping[str, Catalog]) -> None:
        self._by = by
        self._catalogs = catalogs
        self.to_discover: list[Server] = []

    def execute(self, write: Write) -> None:
        match write:
            case SaveRow(row, node):
                self._set_known_tools(row)
                with node.locate_errors():
                    edits.save(row, by=self._by)
            case AddRows(rows, replaced):
                for row, _node in rows:
                    self._set_known_tools(row)
                    if isinstance(row, ToolNamingModel):
                        row.replaces = replaced
                add_rows([(row, node.locate_errors) for row, node in rows], by=self._by)
            case DeleteRow():
                with write.node.locate_errors() if write.node else nullcontext():
                    edits.delete(write.row, by=self._by)
            case PutSecret(name, source, location, node):
                with node.locate_errors():
                    put_secret(name, source, location, by=self._by)
            case SaveGrades(changes):
                changes.write("reviewed", by=self._by)
            case DiscoverServer(server):
                if server.slug in self._catalogs:
                    store_catalog(server, self._catalogs[server.slug], by=self._by)
                    server.refresh_from_db()
                self.to_discover.append(server)
            case ConfirmNames():
                confirm_all_grades(by=self._by)
                confirm_all_names(by=self._by)
            case _:
                assert_never(write)

    def _set_known_tools(self, row: AuditedModel) -> None:
        """Tell a row that names tools what to check those names against."""
        if isinstance(row, Skill):
            row.rediscovered_servers = self._list_servers_with_unknown_tools()
        if isinstance(row, ToolNamingModel) and row.filled_name_fields:
            row.directory = self._directory_for_rules if isinstance(row, Rule) else self._directory

    def _list_servers_with_unknown_tools(self) -> set[str]:
        """Return the servers that the file adds or moves, and whose tools have not been fetched yet."""
        return {server.slug for server in self.to_discover} - self._catalogs.keys()

    @cached_property
    def _directory(self) -> ToolDirectory:
        """Return the names for all rows but rules. What they may say does not depend on whether tools were fetched."""
        return load_tool_directory(undiscovered=[server.slug for server in self.to_discover])

    @cached_property
    def _directory_for_rules(self) -> ToolDirectory:
        return load_tool_directory(undiscovered=self._list_servers_with_unknown_tools())
