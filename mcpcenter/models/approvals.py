"""This module stores the requests that people review, for a held call or for access, and the terms of approval."""

from datetime import timedelta

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.timezone import now
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.base import GRADES, AuditedModel
from mcpcenter.models.roles import MAX_APPROVALS, Role
from mcpcenter.models.tickets import Ticket, new_ticket_id
from mcpcenter.models.tools import Tool
from mcpcenter.models.users import User
from mcpcenter.policy.snapshot import DEFAULT_APPROVAL_TERMS, ApprovalTerms
from mcpcenter.policy.types import Grade

MINUTES_VALIDATORS = [MinValueValidator(1), MaxValueValidator(7 * 24 * 60)]
MAX_ACCESS_HOURS = 30 * 24
MAX_NOTE_LENGTH = 1000


class GradeTerms(AuditedModel):
    """These are the approval terms of one grade: how many approvals its calls need, and the time limits."""

    audit_name = "gradeterms"

    grade = models.CharField(_("grade"), max_length=8, choices=GRADES, unique=True)
    approvals = models.PositiveSmallIntegerField(_("approvals"), validators=[MaxValueValidator(MAX_APPROVALS)])
    minutes_to_decide = models.PositiveIntegerField(
        _("minutes to decide"), default=ApprovalTerms().minutes_to_decide, validators=MINUTES_VALIDATORS
    )
    minutes_to_run = models.PositiveIntegerField(
        _("minutes to run"), default=ApprovalTerms().minutes_to_run, validators=MINUTES_VALIDATORS
    )
    requester_confirms = models.BooleanField(
        _("requester confirms"),
        default=False,
        help_text=_("For a team of one: the requester counts as an approver, but only in a signed-in browser."),
    )

    immutable_fields = ("grade",)

    class Meta:
        verbose_name = verbose_name_plural = _("approval terms")
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.grade

    @property
    def default_approvals(self) -> int:
        return DEFAULT_APPROVAL_TERMS[Grade(self.grade)].approvals

    @property
    def terms(self) -> ApprovalTerms:
        return ApprovalTerms(self.approvals, self.minutes_to_decide, self.minutes_to_run, self.requester_confirms)


class Approval(AuditedModel):
    """This is a request that people approve or reject: for a held call, or for access to a tool or a role."""

    audit_name = "approval"

    class State(models.TextChoices):
        """A request is pending until it reaches one of the other states, which are final."""

        PENDING = "pending", _("pending")
        APPROVED = "approved", _("approved")
        REJECTED = "rejected", _("rejected")
        EXPIRED = "expired", _("expired")
        WITHDRAWN = "withdrawn", _("withdrawn")

    class Kind(models.TextChoices):
        """A request is for one held call, or for temporary access to a tool or a role."""

        CALL = "call", _("call")
        TOOL = "tool", _("tool")
        ROLE = "role", _("role")

    class Told(models.IntegerChoices):
        """These are the stages of a request of which channels are notified, in order."""

        NOTHING = 0
        REQUEST = 1
        REMINDER = 2
        VERDICT = 3

    id = models.CharField(_("ticket"), primary_key=True, max_length=16, default=new_ticket_id)
    kind = models.CharField(_("kind"), max_length=8, choices=Kind, default=Kind.CALL)
    name = models.CharField(_("asked for"), max_length=600)  # The tool's or role's, which outlives it.
    ticket = models.OneToOneField(Ticket, models.CASCADE, null=True, blank=True, related_name="approval")
    tool = models.ForeignKey(Tool, models.SET_NULL, null=True, blank=True, related_name="approvals")
    role = models.ForeignKey(Role, models.SET_NULL, null=True, blank=True, related_name="approvals")
    hours = models.PositiveIntegerField(
        _("hours"), null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(MAX_ACCESS_HOURS)]
    )
    requester = models.ForeignKey(User, models.CASCADE, related_name="requests", verbose_name=_("requester"))
    note = models.CharField(_("note"), max_length=MAX_NOTE_LENGTH, blank=True)
    grade = models.CharField(_("grade"), max_length=8, choices=GRADES, blank=True)
    needed = models.PositiveSmallIntegerField(_("approvals needed"), default=1)
    requester_confirms = models.BooleanField(default=False)
    time_to_run = models.DurationField(null=True, blank=True)
    state = models.CharField(_("state"), max_length=16, choices=State, default=State.PENDING, db_index=True)
    earlier = models.CharField(max_length=16, choices=Ticket.State, blank=True)  # How an identical call ended.
    told = models.PositiveSmallIntegerField(choices=Told, default=Told.NOTHING, db_index=True)  # To the channels.
    created_at = models.DateTimeField(_("asked"), default=now, db_index=True)
    decide_by = models.DateTimeField(_("decide by"))

    unrecorded_fields = ("time_to_run", "created_at", "told")
    non_policy_fields = frozenset({"*"})

    class Meta:
        verbose_name = _("approval")
        verbose_name_plural = _("approvals")

    def __str__(self) -> str:
        return f"{self.name} ({self.id})"

    @property
    def server_slug(self) -> str | None:
        if self.ticket:
            return str(self.ticket.record["server"])
        return self.tool.server_slug if self.tool else None

    @property
    def link(self) -> str:
        return f"{settings.PUBLIC_URL}/approvals/{self.id}/"

    @property
    def is_open(self) -> bool:
        return self.state == self.State.PENDING and now() < self.decide_by

    @property
    def approved_by(self) -> list[str]:
        return [review.reviewer_name for review in self.reviews.all() if review.approves]

    @property
    def access_duration(self) -> timedelta:
        return timedelta(hours=self.hours or 0)


class Review(models.Model):
    """A review is one person's approval or rejection of a request."""

    approval = models.ForeignKey(Approval, models.CASCADE, related_name="reviews")
    reviewer = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    reviewer_name = models.CharField(max_length=150)
    via = models.CharField(max_length=150, blank=True)  # The service account that relayed it.
    approves = models.BooleanField()
    reason = models.CharField(_("reason"), max_length=MAX_NOTE_LENGTH, blank=True)
    at = models.DateTimeField(default=now)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["approval", "reviewer"], name="one_review_per_person")]
