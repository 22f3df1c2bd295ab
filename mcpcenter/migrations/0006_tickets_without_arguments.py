"""Takes the plain-text arguments out of stored tickets, and fills in their new columns from the log."""

import json
from typing import Any

from django.db import migrations

BATCH = 500


def update_tickets(apps: Any, schema_editor: Any) -> None:
    tickets = apps.get_model("mcpcenter", "Ticket").objects
    events = apps.get_model("audit", "Event").objects
    keys = list(tickets.values_list("pk", flat=True))
    for start in range(0, len(keys), BATCH):
        batch = keys[start : start + BATCH]
        endings = {
            event.ticket: event for event in events.filter(ticket__in=batch, kind="call.finished").order_by("seq")
        }
        starts = events.in_bulk([ending.closes for ending in endings.values()])
        for key, text, state, created_at in tickets.filter(pk__in=batch).values_list(
            "pk", "record_text", "state", "created_at"
        ):
            record = {
                name: value for name, value in json.loads(text).items() if name not in ("arguments", "arguments_cut")
            }
            changes = {"record_text": json.dumps(record), "run": record.get("run", "")}
            if state in ("done", "unknown"):
                ending = endings.get(key)
                changes["outcome"] = ending.outcome if ending else "unknown"
                changes["finished_at"] = ending.at if ending else created_at
                if ending and (started := starts.get(ending.closes)):
                    changes |= {"started": started.seq, "started_at": started.at}
            tickets.filter(pk=key).update(**changes)


class Migration(migrations.Migration):
    dependencies = [("mcpcenter", "0005_call_outcomes"), ("audit", "0001_initial")]

    operations = [migrations.RunPython(update_tickets)]
