"""Builds the command line and environment with which a server's process is started."""

import os
from pathlib import PurePath

from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.homes.workspace import Workspace
from mcpcenter.upstream.packages import runners
from mcpcenter.upstream.processes import sandbox
from mcpcenter.upstream.processes.executable_and_environment import build_environment


def build_launch_command(endpoint: Endpoint, workspace: Workspace) -> tuple[list[str], dict[str, str]]:
    """Return the command and its environment. Where it can, it starts the installed program without the runner."""
    home, files = sandbox.get_visible_paths(endpoint, workspace.home, workspace.package_copy.files)
    usage = workspace.runner_usage
    installation = workspace.package_copy.installation if usage else None
    command = list(endpoint.command)
    defaults = {}
    if workspace.process_number > 1:  # Browsers keep their profiles here, and two that run at once cannot share one.
        defaults["XDG_CACHE_HOME"] = str(home / f".cache-{workspace.process_number}")
    env = defaults | build_environment(endpoint, home)

    if usage is None:
        env = runners.build_cache_variables(files, None) | env
    elif installation and installation.program:
        program = files / installation.program.path
        command = [str(program), *command[installation.program.first_argument :]]
        env["PATH"] = f"{program.parent}{os.pathsep}{env['PATH']}"
    elif usage.direct_runner and usage.direct_runner.offline_option:
        runner_words = 1 if PurePath(command[0]).name.endswith("x") else 2  # It is `bunx` or `bun x`.
        command.insert(runner_words, usage.direct_runner.offline_option)
        env |= runners.build_cache_variables(files, usage)
    else:
        env = runners.OFFLINE_VARIABLES | env | runners.build_cache_variables(files, usage)

    if endpoint.sandbox:
        command = sandbox.wrap_command(endpoint, workspace.home, workspace.package_copy.files, command)
    return command, env
