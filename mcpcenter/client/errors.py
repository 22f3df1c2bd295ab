"""Defines the error that the client reports to the member."""


class ClientError(Exception):
    """Carries a text that the member is shown in place of a traceback. `status` is its HTTP status, if it has one."""

    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status
