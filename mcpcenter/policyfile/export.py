"""This module exports the center's policy as a file that `apply` reads."""

from io import StringIO

from ruamel.yaml import YAML

from mcpcenter.policyfile.keys_and_defaults import drop_empty
from mcpcenter.policyfile.sections import center_settings, roles, secrets, servers, skills, users


def export_policy() -> str:
    document = {"users": users.export_users(), "servers": servers.export_servers(), "roles": roles.export_roles()}
    document |= drop_empty(
        limits=roles.export_center_limits(),
        secrets=secrets.export_secrets(),
        **center_settings.export_sections(),
        **skills.export_sections(),
    )
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 120
    yaml.indent(mapping=2, sequence=4, offset=2)
    text = StringIO()
    yaml.dump(document, text)
    return text.getvalue()
