"""This module formats the processes' own logs as JSON, for MCPCENTER_JSON_LOGS."""

import json
import logging
from datetime import UTC, datetime


class JsonFormatter(logging.Formatter):
    """This formatter writes each record as one JSON object on one line."""

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat()
        return json.dumps(
            {"at": at, "level": record.levelname, "logger": record.name, "message": super().format(record)}
        )
