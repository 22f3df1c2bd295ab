"""The command line and environment with which a server's process is started."""

import os
from pathlib import PurePath
from typing import Any

from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.homes.workspace import Workspace
from mcpcenter.upstream.packages import runners
from mcpcenter.upstream.processes import sandbox
from mcpcenter.upstream.processes.executables import build_environment


def build_launch_command(endpoint: Endpoint, workspace: Workspace) -> tuple[list[str], dict[str, Any]]:
    """Return the command and its options. Where it can, it starts the installed program and leaves the runner out."""
    home, files = sandbox.get_visible_paths(endpoint, workspace.home, workspace.copy.files)
    usage = workspace.usage
    installed = workspace.copy.installation if usage else None
    command = list(endpoint.command)
    defaults = {}
    if workspace.number > 1:  # Browsers keep their profiles here, and two that run at once cannot share one.
        defaults["XDG_CACHE_HOME"] = str(home / f".cache-{workspace.number}")
    env = defaults | build_environment(endpoint, home)

    if usage is None:
        env = runners.build_cache_variables(files, None) | env
    elif installed and installed.program:
        program = files / installed.program.path
        command = [str(program), *command[installed.program.first_argument :]]
        env["PATH"] = f"{program.parent}{os.pathsep}{env['PATH']}"
    elif usage.direct and usage.direct.offline_option:
        command.insert(1 if PurePath(command[0]).name.endswith("x") else 2, usage.direct.offline_option)
        env |= runners.build_cache_variables(files, usage)
    else:
        env = runners.OFFLINE_VARIABLES | env | runners.build_cache_variables(files, usage)

    if endpoint.sandbox:
        command = sandbox.wrap_command(endpoint, workspace.home, workspace.copy.files, command)
    return command, {"env": env, "cwd": workspace.home}
