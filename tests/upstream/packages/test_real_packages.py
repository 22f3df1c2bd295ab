"""Checks real packages, which are downloaded from the configured registries."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mcpcenter.actions.people import tokens
from mcpcenter.models import Token
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.programs import require_program

pytestmark = pytest.mark.long
MEMORY = "@modelcontextprotocol/server-memory@2026.8.31"
SETTINGS = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "HTTPS_PROXY", "npm_config_registry", "UV_DEFAULT_INDEX")
ENV = {name: os.environ[name] for name in SETTINGS if name in os.environ}


def read_entity_names(host):
    return {entity["name"] for entity in json.loads(host.text("memory_read_graph"))["entities"]}


def test_the_memory_server_keeps_every_write_and_each_members_notes_apart(center):
    center.add("memory", command=[require_program("npx"), "-y", MEMORY], env=ENV)
    hosts = [center.host(token=center.token(user, wait_seconds=90)) for user in ("dev", "dev", "ops1", "ops1")]

    def write(number):
        for count in range(50):
            entity = {"name": f"{number}-{count}", "entityType": "note", "observations": []}
            hosts[number].text("memory_create_entities", entities=[entity])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    for token in Token.objects.all():
        tokens.revoke_token(token, by=COMMAND_ACTOR)
    for user, numbers in {"dev": (0, 1), "ops1": (2, 3)}.items():
        assert read_entity_names(center.host(user)) == {
            f"{number}-{count}" for number in numbers for count in range(50)
        }


def test_a_python_server_is_installed_and_runs_for_each_member(center):
    center.add("time", command=[str(Path(sys.executable).with_name("uvx")), "mcp-server-time==2026.10.19"], env=ENV)
    for user in ("dev", "ops1"):
        host = center.host(token=center.token(user, wait_seconds=90))
        assert "Asia/Shanghai" in host.text("time_get_current_time", timezone="Asia/Shanghai")
