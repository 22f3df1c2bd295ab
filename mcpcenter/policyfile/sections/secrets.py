"""This module reads and exports the `secrets` section, which says where a secret comes from and never its value."""

from collections.abc import Iterator

from django.utils.translation import gettext as _

from mcpcenter.models import Secret
from mcpcenter.policy.types import Json
from mcpcenter.policyfile.comparison import CenterState
from mcpcenter.policyfile.writes import PutSecret, Write
from mcpcenter.policyfile.yaml_nodes import Node


def compare_secret(name: str, node: Node, state: CenterState) -> Iterator[Write]:
    """Yield a write even for an unchanged entry, since a new value in its variable or file counts as a rotation."""
    given = node.fields([Secret.Source.ENV, Secret.Source.FILE])
    if len(given) != 1:
        raise node.build_error(_("a secret takes either `env` or `file`."))
    [(source, location)] = given.items()
    yield PutSecret(name, source, location.text(), node)


def export_secrets() -> Json:
    secrets = Secret.objects.exclude(source=Secret.Source.STORED)
    return {secret.name: {secret.source: secret.location} for secret in secrets}
