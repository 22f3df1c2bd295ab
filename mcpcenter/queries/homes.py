"""Where servers' processes keep their files on this machine."""

import re
from collections.abc import Iterable
from pathlib import Path

from django.conf import settings
from django.utils.translation import gettext as _

from mcpcenter.models import Server, User
from mcpcenter.upstream.endpoint import member_home
from mcpcenter.upstream.workspace import paths_of

SET_ASIDE = "set-aside"


def root() -> Path:
    return Path(settings.DATA_DIR, "homes")


def folder_of(server: Server) -> Path:
    return root() / f"{server.slug}-{server.pk}"


def files_of(row: Server | User) -> list[Path]:
    """Return the folders that hold a server's files, or a member's files on all servers."""
    if isinstance(row, Server):
        paths = [folder_of(row)]
    else:
        paths = [path for folder in root().glob("*") for path in paths_of(folder, member_home(row.pk))]
    return [path for path in paths if path.exists()]


def set_aside() -> list[Path]:
    """Return the folders that no server gets any more, and that wait for an administrator."""
    return sorted(root().glob(f"*/{SET_ASIDE}"))


def set_aside_notices() -> list[str]:
    text = _("%(folder)s may hold members' data, and no server uses it now. Keep what is needed, then delete it.")
    return [text % {"folder": folder} for folder in set_aside()]


def of_deleted_servers() -> list[Path]:
    return sorted(set(root().glob("*-*")) - {folder_of(server) for server in Server.objects.all()})


def files_of_deleted_members() -> list[Path]:
    names = {member_home(member_id) for member_id in User.objects.values_list("pk", flat=True)}
    found = [home for home in sorted(root().glob("*/member-*")) if home.name not in names]
    return [path for home in found for path in paths_of(home.parent, home.name) if path.exists()]


def highest_ids() -> dict[str, int]:
    """Return the highest ids under which there are files, by the table of users and that of servers."""
    return {
        User._meta.db_table: _highest_id(root().glob("*/member-*")),
        Server._meta.db_table: _highest_id(root().glob("*-*")),
    }


def _highest_id(folders: Iterable[Path]) -> int:
    endings = (folder.name.rpartition("-")[2] for folder in folders)
    return max((int(ending) for ending in endings if re.fullmatch(r"[0-9]{1,9}", ending)), default=0)
