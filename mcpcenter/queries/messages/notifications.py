"""This module words the headlines of alerts and of approval requests, for the console and for channels."""

from django.utils.translation import gettext_lazy as _

from mcpcenter.models import Approval


def format_alert(condition: str, about: str) -> str:
    """Return the headline of an alert. `about` names the server, check or budget that it concerns."""
    text = {
        "down": _("%(about)s does not answer"),
        "credential": _("The credential for %(about)s has expired"),
        "check": _("The check of %(about)s fails"),
        "failing": _("Under 99%% of the calls to %(about)s succeed"),
        "slow": _("The p95 of %(about)s is over its limit"),
        "refusals": _("Many calls are being refused"),
        "budget": _("The budget %(about)s is used up"),
        "tampering": _("The audit log failed its verification"),
    }[condition]
    return str(text) % {"about": about}


def format_approval_request(approval: Approval, who: str = "", what: str = "") -> str:
    """Return who asks for what. `who` and `what` replace the plain names of the requester and the tool or role."""
    text = {
        "call": _("%(who)s asks to call %(what)s"),
        "tool": _("%(who)s asks for the tool %(what)s for %(hours)s h"),
        "role": _("%(who)s asks for the role %(what)s for %(hours)s h"),
    }[approval.kind]
    return str(text) % {"who": who or approval.requester, "what": what or approval.name, "hours": approval.hours}
