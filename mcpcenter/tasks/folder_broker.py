"""This module is the broker that is used without MCPCENTER_BROKER_URL. It keeps each message as a file in a folder.

Kombu's own filesystem transport writes its messages and its routing table in place, and the worker exits when it reads
one that a crash or a full disk has cut short. This one renames complete files into place, discards any file whose
checksum does not match, and keeps the routing table in memory.
"""

import logging
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any
from uuid import uuid4
from zlib import crc32

from kombu.transport import virtual
from kombu.utils import json

PARTIAL_SUFFIX = ".partial"
logger = logging.getLogger(__name__)


def prepare_folder(folder: Path) -> None:
    """Create the broker's folder, and delete the files that a killed worker did not finish writing."""
    folder.mkdir(mode=0o700, exist_ok=True)
    for file in folder.glob(f"*{PARTIAL_SUFFIX}"):
        with suppress(OSError):
            file.unlink()


class FolderChannel(virtual.Channel):
    """A channel stores each message in a file named `TIME_ID_CHECKSUM.QUEUE.msg`."""

    @property
    def _folder(self) -> Path:
        transport: Any = self.connection
        return Path(transport.client.transport_options["folder"])

    def _put(self, queue: str, message: dict[str, Any], **options: Any) -> None:
        content = json.dumps(message).encode()
        file = self._folder / f"{time.monotonic_ns():020}_{uuid4().hex}{_format_name_ending(queue, content)}"
        partial = file.with_suffix(PARTIAL_SUFFIX)
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)  # Someone may have deleted it to clear the queue.
            partial.write_bytes(content)
            partial.rename(file)
        except OSError:
            partial.unlink(missing_ok=True)
            raise

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for file in self._list_files(queue):
            try:
                content = file.read_bytes()
                file.unlink()
            except OSError:
                continue  # The message belongs to whichever worker deletes its file.
            if content and file.name.endswith(_format_name_ending(queue, content)):
                return json.loads(content)
            logger.warning("Discarded %s, which is not an intact message.", file)
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self._list_files(queue))

    def _list_files(self, queue: str) -> list[Path]:
        return sorted(self._folder.glob(f"*.{queue}.msg"))


class FolderTransport(virtual.Transport):
    """This transport lets Kombu open a `FolderChannel`."""

    Channel = FolderChannel
    driver_type = "filesystem"
    driver_name = "filesystem"


def _format_name_ending(queue: str, content: bytes) -> str:
    return f"_{crc32(content):08x}.{queue}.msg"
