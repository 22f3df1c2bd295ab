"""Lists the steps by which a server is checked, and the step to which each error belongs."""

from enum import StrEnum, auto

from mcpcenter.upstream.errors import ErrorCause


class DiagnosisStep(StrEnum):
    """Names the steps of a server's check, in the order in which they are shown."""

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


STEP_BY_CAUSE = {
    ErrorCause.MISSING_SECRET: DiagnosisStep.SECRETS,
    ErrorCause.NO_COMMAND: DiagnosisStep.COMMAND,
    ErrorCause.NO_SANDBOX: DiagnosisStep.SANDBOX,
    ErrorCause.NO_FOLDER: DiagnosisStep.SANDBOX,
    ErrorCause.OLD_NODE: DiagnosisStep.RUNTIME,
    ErrorCause.INSTALLING: DiagnosisStep.FILES,
    ErrorCause.NOT_INSTALLED: DiagnosisStep.FILES,
    ErrorCause.NO_HOME: DiagnosisStep.FILES,
    ErrorCause.OLD_PROCESS: DiagnosisStep.FILES,
    ErrorCause.NO_SUCH_NAME: DiagnosisStep.LOOKUP,
    ErrorCause.FORBIDDEN_ADDRESS: DiagnosisStep.LOOKUP,
    ErrorCause.UNREACHABLE: DiagnosisStep.CONNECTION,
    ErrorCause.TLS: DiagnosisStep.TLS,
    ErrorCause.UNAUTHORIZED: DiagnosisStep.CREDENTIALS,
    ErrorCause.NO_TOKEN: DiagnosisStep.CREDENTIALS,
    ErrorCause.REDIRECTED: DiagnosisStep.TRANSPORT,
    ErrorCause.HTTP_STATUS: DiagnosisStep.TRANSPORT,
    ErrorCause.WRONG_TRANSPORT: DiagnosisStep.TRANSPORT,
}
PROCESS_STEPS = (
    DiagnosisStep.COMMAND,
    DiagnosisStep.SANDBOX,
    DiagnosisStep.RUNTIME,
    DiagnosisStep.FILES,
    DiagnosisStep.OUTPUT,
)
URL_STEPS = (
    DiagnosisStep.LOOKUP,
    DiagnosisStep.CONNECTION,
    DiagnosisStep.TLS,
    DiagnosisStep.CREDENTIALS,
    DiagnosisStep.TRANSPORT,
)
WARNING_CAUSES = (ErrorCause.NOISE, ErrorCause.BAD_SCHEMAS)  # The server works in spite of these.


def is_down(cause: str | None) -> bool:
    """Return whether a check that ended with this cause means that the server does not work."""
    return bool(cause) and cause not in WARNING_CAUSES


def list_diagnosis_steps(url: str, *, sandbox: bool) -> list[DiagnosisStep]:
    """Return the steps that apply to a server. An empty `url` means that it is a process."""
    skipped: set[DiagnosisStep] = set(PROCESS_STEPS if url else URL_STEPS)
    if not url.startswith("https"):
        skipped.add(DiagnosisStep.TLS)
    if not sandbox:
        skipped.add(DiagnosisStep.SANDBOX)
    return [step for step in DiagnosisStep if step not in skipped]
