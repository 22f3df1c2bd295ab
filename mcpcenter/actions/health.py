"""Keeping what was heard from a server. This is observation, not change, so it is not in the log."""

from audit.log import recording
from mcpcenter.models import Health, Server

KEPT = 200
LONGEST_DETAIL = 2000


def note(server: Server, cause: str = "", detail: str = "") -> Health:
    result = Health(server=server, cause=str(cause), detail=detail[-LONGEST_DETAIL:].replace("\0", ""))
    with recording():
        if Server.objects.filter(pk=server.pk).exists():
            result.save()
            for oldest in server.checks.order_by("-pk").values_list("pk", flat=True)[KEPT : KEPT + 1]:
                server.checks.filter(pk__lte=oldest).delete()
    return result
