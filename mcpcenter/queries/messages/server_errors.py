"""This module words why a server cannot be reached or started, and names the steps of its diagnosis."""

from django.utils.translation import gettext_lazy as _

from mcpcenter.upstream.diagnosis_steps import DiagnosisStep
from mcpcenter.upstream.errors import ErrorCause

FAILURE_MESSAGES = {
    ErrorCause.MISSING_SECRET: _(
        "The secret %(detail)s is not stored yet, or its source is empty. An administrator can add it under Secrets."
    ),
    ErrorCause.NO_LENDER: _(
        "Its tools are listed in its owner's or an administrator's name. Add yours under My credentials."
    ),
    ErrorCause.NO_TOKEN: _("Its authorization server gave no token (%(detail)s). Check the token URL, or try again."),
    ErrorCause.NO_REGISTRATION: _(
        "The center could not register with its authorization server (%(detail)s). "
        "An administrator can give it a client id."
    ),
    ErrorCause.NO_COMMAND: _("Its command could not be started (%(detail)s). Install it, or give its full path."),
    ErrorCause.NO_SANDBOX: _(
        "No sandbox is available (%(detail)s), so it is not started. Install bubblewrap or, if you trust the server "
        "with all that the center can read, have an administrator set `sandbox: false` for it."
    ),
    ErrorCause.NO_FOLDER: _("Its folder %(detail)s does not exist. Make it, or take it from the server's folders."),
    ErrorCause.INSTALLING: _("Its package is still being installed. Try again in a few minutes."),
    ErrorCause.NOT_INSTALLED: _(
        "Its package could not be installed. Check the package's name, and the registry, proxy and CA settings in "
        "`env`. The installer's last output: %(detail)s"
    ),
    ErrorCause.NO_HOME: _(
        "Its files could not be prepared (%(detail)s). Check the data directory's disk and permissions."
    ),
    ErrorCause.OLD_PROCESS: _(
        "Its package has changed, and a call is still running on the old one. Try again shortly."
    ),
    ErrorCause.OLD_NODE: _("Node %(detail)s is too old for it. Install a current Node, and put it first on the PATH."),
    ErrorCause.EXITED: _("Its process ended. In a sandbox it sees only its named folders. Its last output: %(detail)s"),
    ErrorCause.FORBIDDEN_ADDRESS: _(
        "%(detail)s is a link-local or cloud metadata address, where the center never goes."
    ),
    ErrorCause.WRONG_TRANSPORT: _("This address speaks another transport. Set `transport: %(detail)s`."),
    ErrorCause.FULL: _("All of its %(detail)s sessions are busy. Try again shortly, or raise `max_sessions`."),
    ErrorCause.NOISE: _('It logs to stdout ("%(detail)s"), which can spoil its answers. Have it log to stderr.'),
    ErrorCause.BAD_SCHEMAS: _(
        "These tools have invalid definitions, and are not offered: %(detail)s. Its review page says why."
    ),
    ErrorCause.NO_SUCH_NAME: _("The name %(detail)s cannot be looked up. Check the URL and the center's DNS."),
    ErrorCause.UNREACHABLE: _("It cannot be reached (%(detail)s). Check that it is running, and its URL."),
    ErrorCause.TLS: _("TLS failed (%(detail)s). If a private CA signed its certificate, set `ca_file`."),
    ErrorCause.UNAUTHORIZED: _(
        "It refused the center's credential (HTTP %(detail)s). Its token may have expired: store a new one."
    ),
    ErrorCause.REDIRECTED: _("It redirects to %(detail)s, which is not followed. If that is right, make it the URL."),
    ErrorCause.HTTP_STATUS: _("It answered HTTP %(detail)s. Check the URL's path and the transport."),
    ErrorCause.SESSION_LOST: _("It keeps losing its session."),
    ErrorCause.DISCONNECTED: _("The connection broke (%(detail)s)."),
    ErrorCause.NO_HANDSHAKE: _("It did not complete the MCP handshake (%(detail)s)."),
    ErrorCause.UNREADABLE: _("Its answer is not valid MCP (%(detail)s)."),
    ErrorCause.TOO_LARGE: _("Its answer is over the limit of %(detail)s MiB."),
    ErrorCause.TOO_MANY: _("It is over the limit of %(detail)s."),
    ErrorCause.TIMEOUT: _("It did not answer within %(detail)s s."),
}
STEP_LABELS = {
    DiagnosisStep.SECRETS: _("secrets stored"),
    DiagnosisStep.COMMAND: _("command found"),
    DiagnosisStep.SANDBOX: _("sandbox"),
    DiagnosisStep.RUNTIME: _("runtime version"),
    DiagnosisStep.FILES: _("package and files"),
    DiagnosisStep.LOOKUP: _("name lookup"),
    DiagnosisStep.CONNECTION: _("connection"),
    DiagnosisStep.TLS: _("TLS"),
    DiagnosisStep.CREDENTIALS: _("credentials"),
    DiagnosisStep.TRANSPORT: _("transport"),
    DiagnosisStep.HANDSHAKE: _("handshake"),
    DiagnosisStep.LISTING: _("listing"),
    DiagnosisStep.OUTPUT: _("clean stdout"),
    DiagnosisStep.SCHEMAS: _("schemas"),
}


def format_failure(cause: str, detail: str) -> str:
    """Return the message for an upstream error's cause, which also says how to put it right."""
    return str(FAILURE_MESSAGES[ErrorCause(cause)]) % {"detail": detail or "-"}
