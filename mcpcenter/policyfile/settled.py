"""Finding what already matches a policy file, while calls go on. Only the rest then needs the log's head."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from audit.log import read_versions
from mcpcenter.models import AuditedModel
from mcpcenter.policyfile.matcher import Matcher, Matching, Step
from mcpcenter.policyfile.yaml_nodes import Node, PolicyError
from mcpcenter.queries.auth.actor import Actor


class _Differs(Exception):
    pass


class Settled(NamedTuple):
    """The steps that would change nothing, for as long as the policy has this version."""

    policy_version: int
    steps: set[Step]


def find_settled(root: Node, *, by: Actor, prune: bool) -> Settled:
    policy_version, _ticket_version = read_versions()
    comparer = _Comparer(by, prune)
    with suppress(PolicyError):  # Applying it will say so.
        comparer.match(root)
    return Settled(policy_version, comparer.found)


class _Comparer(Matcher):
    """Takes the matcher's own steps, each only as far as its first change."""

    def __init__(self, by: Actor, prune: bool) -> None:
        super().__init__(by, prune, {}, frozenset())
        self.found: set[Step] = set()

    def match(self, root: Node) -> None:
        users, servers, roles = map(root.section, ("users", "servers", "roles"))
        if self.prune:  # So that an entry which names what is about to go is not settled.
            for rows, named in ((self.roles, roles), (self.servers, servers), (self.users, users)):
                for name in rows.keys() - named.keys():
                    del rows[name]
        self._compare(self._user, dict(sorted(users.items(), key=lambda item: "owner" in item[1].entries())))
        self._compare(self._server, servers)
        self._compare(self._role, roles)
        self._compare(self._rules, _stored(servers, self.servers))
        self._compare(self._own_grants, _stored(users, self.users))
        self.found -= {(self._server.__name__, server.slug) for server in self.to_discover}

    def _compare(self, step: Matching, entries: Mapping[str, Node]) -> None:
        for name, node in entries.items():
            with suppress(_Differs):
                step(name, node)
                self.found.add((step.__name__, name))

    def _about_to_write(self) -> None:
        raise _Differs


def _stored(entries: Mapping[str, Node], rows: Mapping[str, AuditedModel]) -> dict[str, Node]:
    return {name: node for name, node in entries.items() if rows[name].pk}
