"""This module sets up the example center of `serve --demo`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import NoReturn

import mcp
import msgspec
from django.conf import settings

from mcpcenter.actions.people.sign_in_links import create_sign_in_link
from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.models import User
from mcpcenter.policyfile.apply import apply
from mcpcenter.policyfile.yaml_nodes import parse_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from mcpcenter.upstream.processes.sandbox import find_sandbox_error


def restart_in_own_directory(host: str, port: int) -> NoReturn:
    """Replace this process by a demo with its own data directory, so that it touches no real database or key."""
    real_settings = ("MCPCENTER_DATABASE_URL", "MCPCENTER_BROKER_URL", "MCPCENTER_SECRET_KEY", "MCPCENTER_ARCHIVE_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in real_settings}
    environment |= {"MCPCENTER_DEMO": "1", "MCPCENTER_DATA_DIR": str(settings.DATA_DIR / "demo")}
    command = [sys.executable, sys.argv[0], "serve", "--demo", "--host", host, "--port", str(port)]
    os.execve(sys.executable, command, environment)


def set_up() -> None:
    """Apply the example policy and discover its servers, unless the demo has users already."""
    if User.objects.exists():
        return
    examples = settings.BUNDLE_DIR / "examples"
    paths = {
        "python": sys.executable,
        "packages": Path(mcp.__file__).parents[1],
        "examples": examples,
        "repo": examples / "repo_server.py",
        "orders": examples / "orders_server.py",
    }
    quoted = {name: msgspec.json.encode(str(path)).decode() for name, path in paths.items()}
    policy = Template((examples / "demo.yaml").read_text(encoding="utf-8")).substitute(
        quoted, sandbox=not find_sandbox_error()
    )
    discover_servers(apply(parse_policy(policy.encode()), by=COMMAND_ACTOR).to_discover, by=COMMAND_ACTOR)


def format_invitation() -> Iterator[str]:
    """Yield the lines that give a sign-in link for each of the demo's people."""
    yield "Sign in as any of these people:"
    for user in User.objects.filter(is_active=True, kind=User.Kind.PERSON).order_by("pk"):
        yield f"  {user.username:<8} {user.name:<14} {create_sign_in_link(user, by=COMMAND_ACTOR)}"
    yield "As dev, open Try it and call repo_create_merge_request. Then approve it as ops1."
