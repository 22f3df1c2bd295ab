"""Changes to the files that servers' processes keep on this machine."""

import logging
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, Q
from django.utils.translation import gettext as _
from filelock import FileLock

from audit.log import recording
from audit.models import Event
from mcpcenter.actions import edits
from mcpcenter.actions.changes import about, record, subject_of
from mcpcenter.models import Server, Token, User
from mcpcenter.queries import homes
from mcpcenter.queries.actor import CENTER, Actor
from mcpcenter.upstream import trees
from mcpcenter.upstream.endpoint import DISCOVERY_HOME, SHARED_HOME, member_home
from mcpcenter.upstream.merging import free_path, merge
from mcpcenter.upstream.workspace import paths_of

OLD_CACHE = "cache"
logger = logging.getLogger(__name__)


def delete_with_files(row: Server | User, *, by: Actor) -> None:
    """Delete a server or a user, and their files once that is committed. A refusal or a trial touches no file."""
    paths = homes.files_of(row)
    with recording():
        subject = about(row)
        kind = f"{row.audit_name}.files_deleted"
        edits.delete(row, by=by)
        transaction.on_commit(lambda: _delete(paths, kind, subject, by=by))


def _delete(paths: list[Path], kind: str, subject: dict[str, str], *, by: Actor) -> None:
    if not paths:
        return
    record(kind, by=by, **subject)
    errors = []
    for path in paths:
        try:
            trees.delete(path)
        except OSError as error:
            errors.append(str(error))
    if errors:
        text = _("It was deleted, but some of its files were not (%(why)s). `mcpcenter doctor` lists what is left.")
        raise ValidationError(text % {"why": errors[0]})


def hand_on_trial_files(servers: list[Server]) -> None:
    """Give what was installed for servers in a trial to the real ones, which may have other ids, or else delete it."""
    stored = Server.objects.in_bulk([server.slug for server in servers], field_name="slug")
    for server in servers:
        real = stored.get(server.slug)
        folder = homes.folder_of(server)
        if folder.exists() and (real is None or real.pk != server.pk):
            with suppress(OSError):  # `doctor` lists what is left.
                if real:
                    folder.rename(homes.folder_of(real))
                else:
                    trees.delete(folder)


def adopt_token_homes() -> None:
    """Give members the homes that their tokens had, and set aside the package cache that all of them shared.

    Each machine has homes of its own, so this goes by the folders and not by a migration. It deletes no file, and
    goes on at the next start if it is interrupted, since the cache is moved last.
    """
    folders = {cache.parent for cache in homes.root().glob(f"*/{OLD_CACHE}")}
    for server in Server.objects.all() if folders else ():
        folder = homes.folder_of(server)
        if folder in folders:
            with FileLock(folder / "adoption.lock"):
                if (folder / OLD_CACHE).exists():
                    _adopt(server, folder)


def _adopt(server: Server, folder: Path) -> None:
    # A token's home had its id as its name, and a member's home for the console had the negative of their id.
    owners = {int(entry.name) for entry in folder.iterdir() if re.fullmatch(r"-?[1-9]\d*", entry.name, re.ASCII)}
    latest_first = Token.objects.order_by(F("last_used_at").desc(nulls_last=True), "-pk")
    members = dict(latest_first.values_list("pk", "member_id"))
    members |= {-member_id: member_id for member_id in User.objects.values_list("pk", flat=True)}
    for owner, member_id in members.items():
        if owner in owners:
            origin = f"token-{owner}" if owner > 0 else "console"
            merge(folder / str(owner), folder / member_home(member_id), f"earlier-home-{origin}")
    for owner in owners - members.keys():
        _set_aside(folder / str(owner))
    if not server.shared and (folder / SHARED_HOME).exists():  # Discovery had this home too.
        (folder / SHARED_HOME).rename(free_path(folder / DISCOVERY_HOME))
    if any((folder / OLD_CACHE).iterdir()):
        record("server.cache_set_aside", by=CENTER, **about(server))
        kept = _set_aside(folder / OLD_CACHE)
        logger.warning(
            "The package cache that all members of %s shared is now in %s. It may hold their data.", server, kept
        )
    else:
        (folder / OLD_CACHE).rmdir()


def set_aside_homes_older_than_their_owners() -> None:
    """Set aside each home that was last touched before its member or its server was added, and so is another's."""
    for server in Server.objects.all():
        folder = homes.folder_of(server)
        for member in User.objects.all() if any(folder.glob("member-*")) else ():
            home = folder / member_home(member.pk)
            if not home.exists():
                continue
            added = Q(kind="user.added", subject=subject_of(member)) | Q(
                kind="server.added", subject=subject_of(server)
            )
            if Event.objects.filter(added, at__gt=datetime.fromtimestamp(home.stat().st_ctime, UTC)).exists():
                for path in filter(Path.exists, paths_of(folder, home.name)):
                    _set_aside(path)


def _set_aside(path: Path) -> Path:
    server_folder = homes.root() / path.relative_to(homes.root()).parts[0]
    target = free_path(server_folder / homes.SET_ASIDE / path.relative_to(server_folder))
    target.parent.mkdir(parents=True, exist_ok=True)
    return path.rename(target)
