"""This package defines the center's tables, their constraints and all validation of their rows."""

from mcpcenter.models.alerts import Alert
from mcpcenter.models.approvals import Approval, GradeTerms, Review
from mcpcenter.models.base import AuditedModel
from mcpcenter.models.center_settings import Controls
from mcpcenter.models.channels import Channel, Delivery
from mcpcenter.models.checks import Check, CheckResult
from mcpcenter.models.credentials import Account, Credential
from mcpcenter.models.events import Call, Change
from mcpcenter.models.exposures import Exposure
from mcpcenter.models.job_status import JobStatus
from mcpcenter.models.kept_results import KeptResult
from mcpcenter.models.leases import Lease
from mcpcenter.models.log_verifications import Verification
from mcpcenter.models.providers import Identity, Provider
from mcpcenter.models.roles import Approver, Grant, Membership, Role
from mcpcenter.models.rollups import Block, Progress, Session, Tally
from mcpcenter.models.rules import Limit, Rule, Usage
from mcpcenter.models.secrets import Secret
from mcpcenter.models.server_health import Activity, Health
from mcpcenter.models.servers import Server
from mcpcenter.models.skill_runs import Run
from mcpcenter.models.skills import Skill
from mcpcenter.models.subscriptions import Subscription
from mcpcenter.models.tickets import Page, Ticket
from mcpcenter.models.tokens import OAuthLink, Token
from mcpcenter.models.tools import Definition, Tool
from mcpcenter.models.upgrades import PendingUpgrade
from mcpcenter.models.users import SignInLink, TokenMaker, User

__all__ = [
    "Account",
    "Activity",
    "Alert",
    "Approval",
    "Approver",
    "AuditedModel",
    "Block",
    "Call",
    "Change",
    "Channel",
    "Check",
    "CheckResult",
    "Controls",
    "Credential",
    "Definition",
    "Delivery",
    "Exposure",
    "GradeTerms",
    "Grant",
    "Health",
    "Identity",
    "JobStatus",
    "KeptResult",
    "Lease",
    "Limit",
    "Membership",
    "OAuthLink",
    "Page",
    "PendingUpgrade",
    "Progress",
    "Provider",
    "Review",
    "Role",
    "Rule",
    "Run",
    "Secret",
    "Server",
    "Session",
    "SignInLink",
    "Skill",
    "Subscription",
    "Tally",
    "Ticket",
    "Token",
    "TokenMaker",
    "Tool",
    "Usage",
    "User",
    "Verification",
]
