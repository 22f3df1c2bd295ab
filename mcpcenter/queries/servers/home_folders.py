"""This module finds the folders in which servers' processes keep their files on this machine."""

import re
from collections.abc import Iterable
from pathlib import Path

from django.conf import settings
from django.utils.translation import gettext as _

from mcpcenter.models import Server, User
from mcpcenter.upstream.endpoint import format_member_home_name
from mcpcenter.upstream.homes.workspace import list_home_paths

SET_ASIDE_FOLDER = "set-aside"


def get_homes_root() -> Path:
    return Path(settings.DATA_DIR, "homes")


def get_server_folder(server: Server) -> Path:
    return get_homes_root() / f"{server.slug}-{server.pk}"


def list_folders(row: Server | User) -> list[Path]:
    """Return the folders that hold a server's files, or a member's files on all servers."""
    if isinstance(row, Server):
        paths = [get_server_folder(row)]
    else:
        home_name = format_member_home_name(row.pk)
        paths = [path for folder in get_homes_root().glob("*") for path in list_home_paths(folder, home_name)]
    return [path for path in paths if path.exists()]


def list_set_aside_folders() -> list[Path]:
    """Return the folders that no server uses any more, and that an administrator has to look at."""
    return sorted(get_homes_root().glob(f"*/{SET_ASIDE_FOLDER}"))


def list_set_aside_notices() -> list[str]:
    text = _("%(folder)s may hold members' data, and no server uses it now. Keep what is needed, then delete it.")
    return [text % {"folder": folder} for folder in list_set_aside_folders()]


def list_deleted_server_folders() -> list[Path]:
    """Return the folders that belong to no existing server."""
    return sorted(set(get_homes_root().glob("*-*")) - {get_server_folder(server) for server in Server.objects.all()})


def list_deleted_member_folders() -> list[Path]:
    """Return the folders, on all servers, that belong to no existing member."""
    names = {format_member_home_name(member_id) for member_id in User.objects.values_list("pk", flat=True)}
    found = [home for home in sorted(get_homes_root().glob("*/member-*")) if home.name not in names]
    return [path for home in found for path in list_home_paths(home.parent, home.name) if path.exists()]


def find_highest_ids() -> dict[str, int]:
    """Return the highest user id and the highest server id that name a folder, each under its table's name."""
    return {
        User._meta.db_table: _find_highest_id(get_homes_root().glob("*/member-*")),
        Server._meta.db_table: _find_highest_id(get_homes_root().glob("*-*")),
    }


def _find_highest_id(folders: Iterable[Path]) -> int:
    endings = (folder.name.rpartition("-")[2] for folder in folders)
    return max((int(ending) for ending in endings if re.fullmatch(r"[0-9]{1,9}", ending)), default=0)
