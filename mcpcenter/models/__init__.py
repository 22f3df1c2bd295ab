"""Tables, constraints and all validation."""

from mcpcenter.models.base import Recorded
from mcpcenter.models.calls import Call, Lease
from mcpcenter.models.roles import Approver, Grant, Membership, Role
from mcpcenter.models.secrets import Secret
from mcpcenter.models.servers import Health, Server
from mcpcenter.models.tickets import Approval, Review, Ticket
from mcpcenter.models.tokens import Token
from mcpcenter.models.tools import Definition, Tool
from mcpcenter.models.users import SignInLink, User

__all__ = [
    "Approval",
    "Approver",
    "Call",
    "Definition",
    "Grant",
    "Health",
    "Lease",
    "Membership",
    "Recorded",
    "Review",
    "Role",
    "Secret",
    "Server",
    "SignInLink",
    "Ticket",
    "Token",
    "Tool",
    "User",
]
