"""The official MCP registry's `server.json`, as a host would have it."""

import re
from typing import Any

from mcpcenter.hosts.config_format import Json
from mcpcenter.hosts.config_parsing import ConfigParseError

RUNNERS = {
    "npm": (["npx", "-y"], "{}@{}"),
    "pypi": (["uvx"], "{}=={}"),
    "nuget": (["dnx", "--yes"], "{}@{}"),
    "oci": (["docker", "run", "-i", "--rm"], "{}"),
}


def convert_server_json(published: Json) -> Json | None:
    """Its first remote or, failing that, its first package that can be run."""
    if not isinstance(published.get("name"), str) or not (published.get("remotes") or published.get("packages")):
        return None
    try:
        remotes = [_remote(remote) for remote in published.get("remotes") or ()]
        packages = [_package(each) for each in published.get("packages") or () if each["registryType"] in RUNNERS]
    except (KeyError, TypeError, AttributeError):
        raise ConfigParseError("this server.json lacks a field that the registry's schema requires.") from None
    about = {"description": published.get("description")}
    return {published["name"].rpartition("/")[2]: entry | about for entry in (remotes + packages)[:1]}


def _variable(name: str) -> str:
    return "${" + re.sub(r"\W+", "_", name).strip("_").upper() + "}"


def _filled(template: str, variables: Json) -> str:
    return re.sub(r"\{([\w-]+)\}", lambda use: variables.get(use[1], {}).get("default") or _variable(use[1]), template)


def _value(item: Json) -> str | None:
    """What the user must supply becomes a variable."""
    if given := item.get("value") or item.get("default"):
        return _filled(given, item.get("variables", {}))
    is_needed = item.get("isRequired") or item.get("isSecret")
    return _variable(item.get("name") or item.get("valueHint") or "value") if is_needed else None


def _named(items: Any) -> Json:
    return {item["name"]: value for item in items or () if (value := _value(item))}


def _arguments(items: Any) -> list[str]:
    given = ((item.get("name") if item.get("type") == "named" else None, _value(item)) for item in items or ())
    return [word for pair in given if pair[1] for word in pair if word]


def _remote(remote: Json) -> Json:
    url = _filled(remote["url"], remote.get("variables", {}))
    return {"type": remote["type"], "url": url, "headers": _named(remote.get("headers"))}


def _package(package: Json) -> Json:
    (runner, form), env = RUNNERS[package["registryType"]], _named(package.get("environmentVariables"))
    passed = [word for name in env for word in ("-e", name)] if runner[0] == "docker" else []
    name = form.format(package["identifier"], package["version"]) if package.get("version") else package["identifier"]
    before, after = (_arguments(package.get(key)) for key in ("runtimeArguments", "packageArguments"))
    return {"command": [*runner, *passed, *before, name, *after], "env": env}
