"""The steps by which a server is reached, and the one at which each failure belongs."""

from enum import StrEnum, auto

from mcpcenter.upstream.failure import Cause


class Step(StrEnum):
    SECRETS = auto()
    COMMAND = auto()
    SANDBOX = auto()
    RUNTIME = auto()
    FILES = auto()
    LOOKUP = auto()
    CONNECTION = auto()
    TLS = auto()
    CREDENTIALS = auto()
    TRANSPORT = auto()
    HANDSHAKE = auto()
    LISTING = auto()
    OUTPUT = auto()
    SCHEMAS = auto()


STEP_OF = {
    Cause.MISSING_SECRET: Step.SECRETS,
    Cause.NO_COMMAND: Step.COMMAND,
    Cause.NO_SANDBOX: Step.SANDBOX,
    Cause.NO_FOLDER: Step.SANDBOX,
    Cause.OLD_NODE: Step.RUNTIME,
    Cause.INSTALLING: Step.FILES,
    Cause.NOT_INSTALLED: Step.FILES,
    Cause.NO_HOME: Step.FILES,
    Cause.OLD_PROCESS: Step.FILES,
    Cause.NO_SUCH_NAME: Step.LOOKUP,
    Cause.FORBIDDEN_ADDRESS: Step.LOOKUP,
    Cause.UNREACHABLE: Step.CONNECTION,
    Cause.TLS: Step.TLS,
    Cause.UNAUTHORIZED: Step.CREDENTIALS,
    Cause.NO_TOKEN: Step.CREDENTIALS,
    Cause.REDIRECTED: Step.TRANSPORT,
    Cause.HTTP_STATUS: Step.TRANSPORT,
    Cause.WRONG_TRANSPORT: Step.TRANSPORT,
}
OF_PROCESSES = (Step.COMMAND, Step.SANDBOX, Step.RUNTIME, Step.FILES, Step.OUTPUT)
OF_URLS = (Step.LOOKUP, Step.CONNECTION, Step.TLS, Step.CREDENTIALS, Step.TRANSPORT)
BLEMISHES = (Cause.NOISE, Cause.BAD_SCHEMAS)  # The server works in spite of these.


def is_down(cause: str | None) -> bool:
    return bool(cause) and cause not in BLEMISHES


def steps_for(url: str, *, sandbox: bool) -> list[Step]:
    skipped = {*(OF_PROCESSES if url else OF_URLS)}
    skipped |= {step for step, applies in ((Step.TLS, url.startswith("https")), (Step.SANDBOX, sandbox)) if not applies}
    return [step for step in Step if step not in skipped]
