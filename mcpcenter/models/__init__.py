"""Tables, constraints and all validation."""

from mcpcenter.models.approvals import Approval, Controls, GradeTerms, Review
from mcpcenter.models.base import Recorded
from mcpcenter.models.calls import Call, Lease
from mcpcenter.models.channels import Channel, Delivery
from mcpcenter.models.roles import Approver, Grant, Membership, Role
from mcpcenter.models.rules import Limit, Rule, Usage
from mcpcenter.models.secrets import Credential, Secret
from mcpcenter.models.servers import Activity, Health, Server
from mcpcenter.models.tickets import Page, Ticket
from mcpcenter.models.tokens import Subscription, Token
from mcpcenter.models.tools import Definition, Tool
from mcpcenter.models.users import SignInLink, User

__all__ = [
    "Activity",
    "Approval",
    "Approver",
    "Call",
    "Channel",
    "Controls",
    "Credential",
    "Definition",
    "Delivery",
    "GradeTerms",
    "Grant",
    "Health",
    "Lease",
    "Limit",
    "Membership",
    "Page",
    "Recorded",
    "Review",
    "Role",
    "Rule",
    "Secret",
    "Server",
    "SignInLink",
    "Subscription",
    "Ticket",
    "Token",
    "Tool",
    "Usage",
    "User",
]
