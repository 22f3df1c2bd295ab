"""Converts the official MCP registry's `server.json` to an entry as a host's config would have it."""

import re
from typing import Any, NamedTuple

from mcpcenter.hosts.config_format import Json
from mcpcenter.hosts.config_parsing import ConfigParseError


class PackageRunner(NamedTuple):
    """Says how a package from one kind of registry is run."""

    command: list[str]
    version_format: str  # It joins the package's identifier and its version.


RUNNERS = {
    "npm": PackageRunner(["npx", "-y"], "{}@{}"),
    "pypi": PackageRunner(["uvx"], "{}=={}"),
    "nuget": PackageRunner(["dnx", "--yes"], "{}@{}"),
    "oci": PackageRunner(["docker", "run", "-i", "--rm"], "{}"),
}


def convert_server_json(document: Json) -> Json | None:
    """Return a section with the first remote or else the first runnable package. Return None for other documents."""
    if not isinstance(document.get("name"), str) or not (document.get("remotes") or document.get("packages")):
        return None
    try:
        entries = [_convert_remote(remote) for remote in document.get("remotes") or ()]
        for package in document.get("packages") or ():
            if package["registryType"] in RUNNERS:
                entries.append(_convert_package(package))
    except (KeyError, TypeError, AttributeError):
        raise ConfigParseError("this server.json lacks a field that the registry's schema requires.") from None
    if not entries:
        return {}
    name = document["name"].rpartition("/")[2]
    return {name: entries[0] | {"description": document.get("description")}}


def _convert_remote(remote: Json) -> Json:
    url = _fill_template(remote["url"], remote.get("variables", {}))
    return {"type": remote["type"], "url": url, "headers": _convert_named_inputs(remote.get("headers"))}


def _convert_package(package: Json) -> Json:
    runner = RUNNERS[package["registryType"]]
    env = _convert_named_inputs(package.get("environmentVariables"))
    command = list(runner.command)
    if command[0] == "docker":  # A container gets only the variables that are named.
        for name in env:
            command += ["-e", name]
    command += _convert_arguments(package.get("runtimeArguments"))
    if package.get("version"):
        command.append(runner.version_format.format(package["identifier"], package["version"]))
    else:
        command.append(package["identifier"])
    command += _convert_arguments(package.get("packageArguments"))
    return {"command": command, "env": env}


def _convert_named_inputs(inputs: Any) -> Json:
    """Return headers or variables by name, without the optional ones that have no value."""
    values = {}
    for item in inputs or ():
        if value := _convert_input(item):
            values[item["name"]] = value
    return values


def _convert_arguments(inputs: Any) -> list[str]:
    """Return the words of a command line, without the optional arguments that have no value."""
    words = []
    for item in inputs or ():
        if value := _convert_input(item):
            if item.get("type") == "named" and item.get("name"):
                words.append(item["name"])
            words.append(value)
    return words


def _convert_input(item: Json) -> str | None:
    """Return an input's value, a variable if the user must supply it, or None if it can be left out."""
    if value := item.get("value") or item.get("default"):
        return _fill_template(value, item.get("variables", {}))
    if item.get("isRequired") or item.get("isSecret"):
        return _format_variable(item.get("name") or item.get("valueHint") or "value")
    return None


def _fill_template(template: str, variables: Json) -> str:
    """Replace each `{name}` with its default, or else with a variable."""

    def fill(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        return variables.get(name, {}).get("default") or _format_variable(name)

    return re.sub(r"\{([\w-]+)\}", fill, template)


def _format_variable(name: str) -> str:
    return "${" + re.sub(r"\W+", "_", name).strip("_").upper() + "}"
