"""Defines the error that says why a server gave no answer."""

from enum import StrEnum, auto


class ErrorCause(StrEnum):
    """Names the reasons for which a server can fail. The values are stored, and shown in events."""

    MISSING_SECRET = auto()
    NO_LENDER = auto()
    NO_TOKEN = auto()
    NO_REGISTRATION = auto()
    NO_COMMAND = auto()
    NO_SANDBOX = auto()
    NO_FOLDER = auto()
    INSTALLING = auto()
    NOT_INSTALLED = auto()
    NO_HOME = auto()
    OLD_PROCESS = auto()
    OLD_NODE = auto()
    EXITED = auto()
    FORBIDDEN_ADDRESS = auto()
    WRONG_TRANSPORT = auto()
    FULL = auto()
    NOISE = auto()
    BAD_SCHEMAS = auto()
    NO_SUCH_NAME = auto()
    UNREACHABLE = auto()
    TLS = auto()
    UNAUTHORIZED = auto()
    REDIRECTED = auto()
    HTTP_STATUS = auto()
    SESSION_LOST = auto()
    DISCONNECTED = auto()
    NO_HANDSHAKE = auto()
    UNREADABLE = auto()
    TOO_LARGE = auto()
    TOO_MANY = auto()
    TIMEOUT = auto()


class UpstreamError(Exception):
    """Says that a server could not be started or reached, or gave no valid answer."""

    def __init__(
        self, cause: ErrorCause, detail: object = "", *, may_have_run: bool = False, is_from_backoff: bool = False
    ) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = str(detail)
        self.may_have_run = may_have_run  # The request may have reached the server.
        self.is_from_backoff = is_from_backoff  # Nothing was tried, because the server failed so a moment ago.

    @property
    def is_expired_credential(self) -> bool:
        return is_expired_credential(self.cause, self.detail)


def is_expired_credential(cause: str | None, detail: str | None) -> bool:
    """Return whether the server answered 401. A 403 means that the credential is valid but lacks a permission."""
    return cause == ErrorCause.UNAUTHORIZED and detail == "401"
