"""The end of what a server's processes have printed."""

MAX_OUTPUT_BYTES = 16 << 10
NOISE_MARK = b"[stdout] "


class OutputBuffer:
    def __init__(self) -> None:
        self._kept = b""

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if len(self._kept) > MAX_OUTPUT_BYTES:  # Whole lines only: the half of a secret would not be masked.
            self._kept = self._kept[-MAX_OUTPUT_BYTES:].partition(b"\n")[2]

    @property
    def text(self) -> str:
        return self._kept.rpartition(b"\n")[0].decode(errors="replace").replace("\0", "").strip()

    @property
    def noise(self) -> str:
        """The first line on standard output that was no MCP message."""
        return self._kept.partition(NOISE_MARK)[2].partition(b"\n")[0].decode(errors="replace").strip()
