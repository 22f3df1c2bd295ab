"""This module deletes, moves and sets aside the home folders that servers' processes keep on this machine."""

import logging
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, Q
from django.utils.translation import gettext as _

from audit.file_lock import FileLock
from audit.log import log_transaction
from audit.models import Event
from mcpcenter.actions import edits
from mcpcenter.actions.change_events import build_subject_fields, format_subject, record_event
from mcpcenter.models import Server, Token, User
from mcpcenter.queries.auth.actor import CENTER_ACTOR, Actor
from mcpcenter.queries.servers import home_folders
from mcpcenter.upstream import file_trees
from mcpcenter.upstream.endpoint import DISCOVERY_HOME, SHARED_HOME, format_member_home_name
from mcpcenter.upstream.homes.merge_two_homes import find_free_path, merge_homes
from mcpcenter.upstream.homes.workspace import list_home_paths

OLD_CACHE = "cache"  # The package cache that all of a server's members shared in release 0.1.

logger = logging.getLogger(__name__)


def delete_with_files(row: Server | User, *, by: Actor) -> None:
    """Delete a server or a user, and their files once that is committed. A refusal or a dry run touches no file."""
    paths = home_folders.list_folders(row)
    subject = build_subject_fields(row)
    kind = f"{row.audit_name}.files_deleted"
    with log_transaction():
        edits.delete(row, by=by)
        transaction.on_commit(lambda: _delete_files(paths, kind, subject, by=by))


def _delete_files(paths: list[Path], kind: str, subject: dict[str, str], *, by: Actor) -> None:
    if not paths:
        return
    record_event(kind, by=by, **subject)
    errors = []
    for path in paths:
        try:
            file_trees.delete(path)
        except OSError as error:
            errors.append(str(error))
    if errors:
        text = _("It was deleted, but some of its files were not (%(why)s). `mcpcenter doctor` lists what is left.")
        raise ValidationError(text % {"why": errors[0]})


def transfer_dry_run_files(servers: list[Server]) -> None:
    """Give what was installed for servers in a dry run to the real ones, which may have other ids, or delete it."""
    stored = Server.objects.in_bulk([server.slug for server in servers], field_name="slug")
    for server in servers:
        real = stored.get(server.slug)
        folder = home_folders.get_server_folder(server)
        if folder.exists() and (real is None or real.pk != server.pk):
            with suppress(OSError):  # `doctor` lists what is left.
                if real:
                    folder.rename(home_folders.get_server_folder(real))
                else:
                    file_trees.delete(folder)


def migrate_token_homes() -> None:
    """Give members the homes that their tokens had, and set aside the package cache that all of them shared.

    Each machine has homes of its own, so this goes by the folders and not by a migration. It deletes no file, and
    goes on at the next start if it is interrupted, since the cache is moved last.
    """
    folders = {cache.parent for cache in home_folders.get_homes_root().glob(f"*/{OLD_CACHE}")}
    if not folders:
        return
    for server in Server.objects.all():
        folder = home_folders.get_server_folder(server)
        if folder in folders:
            with FileLock(folder / "adoption.lock") as lock:
                lock.acquire_blocking()
                if (folder / OLD_CACHE).exists():
                    _migrate_homes(server, folder)
                    _set_aside_cache(server, folder / OLD_CACHE)


def _migrate_homes(server: Server, folder: Path) -> None:
    # A token's home had its id as its name, and a member's home for the console had the negative of their id.
    home_ids = {int(entry.name) for entry in folder.iterdir() if re.fullmatch(r"-?[1-9]\d*", entry.name, re.ASCII)}
    latest_first = Token.objects.order_by(F("last_used_at").desc(nulls_last=True), "-pk")
    member_by_home_id = dict(latest_first.values_list("pk", "member_id"))
    member_by_home_id |= {-member_id: member_id for member_id in User.objects.values_list("pk", flat=True)}
    for home_id, member_id in member_by_home_id.items():
        if home_id in home_ids:
            origin = f"token-{home_id}" if home_id > 0 else "console"
            merge_homes(folder / str(home_id), folder / format_member_home_name(member_id), f"earlier-home-{origin}")
    for home_id in home_ids - member_by_home_id.keys():
        _set_aside(folder / str(home_id))
    if not server.shared and (folder / SHARED_HOME).exists():  # Discovery had this home too.
        (folder / SHARED_HOME).rename(find_free_path(folder / DISCOVERY_HOME))


def _set_aside_cache(server: Server, cache: Path) -> None:
    if not any(cache.iterdir()):
        cache.rmdir()
        return
    record_event("server.cache_set_aside", by=CENTER_ACTOR, **build_subject_fields(server))
    new_path = _set_aside(cache)
    logger.warning(
        "The package cache that all members of %s shared is now in %s. It may hold their data.", server, new_path
    )


def set_aside_orphaned_homes() -> None:
    """Set aside each home that was last touched before its member or its server was added, and so is another's."""
    for server in Server.objects.all():
        folder = home_folders.get_server_folder(server)
        if not any(folder.glob("member-*")):
            continue
        for member in User.objects.all():
            home = folder / format_member_home_name(member.pk)
            if home.exists() and _is_older_than_owner(home, member, server):
                for path in filter(Path.exists, list_home_paths(folder, home.name)):
                    _set_aside(path)


def _is_older_than_owner(home: Path, member: User, server: Server) -> bool:
    member_added = Q(kind="user.added", subject=format_subject(member))
    server_added = Q(kind="server.added", subject=format_subject(server))
    touched_at = datetime.fromtimestamp(home.stat().st_ctime, UTC)
    return Event.objects.filter(member_added | server_added, at__gt=touched_at).exists()


def _set_aside(path: Path) -> Path:
    """Move a path to where no process of its server can reach it, and return its new place."""
    root = home_folders.get_homes_root()
    server_folder = root / path.relative_to(root).parts[0]
    target = find_free_path(server_folder / home_folders.SET_ASIDE_FOLDER / path.relative_to(server_folder))
    target.parent.mkdir(parents=True, exist_ok=True)
    return path.rename(target)
