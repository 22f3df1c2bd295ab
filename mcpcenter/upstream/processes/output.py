"""Keeps the end of what a server's processes have printed."""

MAX_OUTPUT_BYTES = 16 << 10
STDOUT_PREFIX = b"[stdout] "  # It marks a line on standard output that was no MCP message.


class OutputBuffer:
    """Keeps the latest lines of output. It deals in whole lines, since half a secret is not masked."""

    def __init__(self) -> None:
        self._content = b""

    def add(self, chunk: bytes) -> None:
        self._content += chunk
        if len(self._content) > MAX_OUTPUT_BYTES:
            self._content = self._content[-MAX_OUTPUT_BYTES:].partition(b"\n")[2]

    @property
    def text(self) -> str:
        """Return the complete lines as text."""
        complete_lines = self._content.rpartition(b"\n")[0]
        return complete_lines.decode(errors="replace").replace("\0", "").strip()

    @property
    def noise(self) -> str:
        """Return the first line on standard output that was no MCP message, or an empty string."""
        after_prefix = self._content.partition(STDOUT_PREFIX)[2]
        return after_prefix.partition(b"\n")[0].decode(errors="replace").strip()
