"""These serializers cover approval requests, the verdicts on them, and the approval terms of each grade."""

from rest_framework import serializers
from rest_framework.fields import BooleanField, CharField, IntegerField, ListField, SerializerMethodField

from mcpcenter.api.serializers.base import RowSerializer, StrictSerializer
from mcpcenter.models import Approval, GradeTerms, Review
from mcpcenter.models.approvals import MAX_NOTE_LENGTH
from mcpcenter.policy.types import Json
from mcpcenter.queries.approvals import get_display_arguments


class ReviewSerializer(serializers.ModelSerializer[Review]):
    """A review is one approver's verdict on a request."""

    reviewer = CharField(source="reviewer_name")

    class Meta:
        model = Review
        fields = ["reviewer", "via", "approves", "reason", "at"]


class ApprovalSerializer(serializers.ModelSerializer[Approval]):
    """An approval is a held call or a request for access, with the reviews that it has had."""

    requester = CharField(source="requester.username")
    server = CharField(source="server_slug", allow_null=True)
    tool = CharField(source="tool.name", default=None)
    host = CharField(source="ticket.record.host", default=None)
    arguments = SerializerMethodField()
    call_state = CharField(source="ticket.state", default=None)
    run_when_approved = BooleanField(source="ticket.unattended", default=False)
    reviews = ReviewSerializer(many=True)

    class Meta:
        model = Approval
        fields = [
            *("id", "kind", "name", "state", "requester", "host", "server", "tool", "grade", "arguments", "hours"),
            *("note", "needed", "reviews", "call_state", "run_when_approved", "earlier", "created_at", "decide_by"),
        ]

    def get_arguments(self, approval: Approval) -> Json | None:
        arguments = get_display_arguments(approval, self.context["policy"])
        return arguments if isinstance(arguments, dict) else None


class VerdictSerializer(StrictSerializer):
    """A verdict approves or rejects one request."""

    reason = CharField(default="", allow_blank=True, max_length=MAX_NOTE_LENGTH)
    approver = CharField(required=False, help_text="For the relaying service account: whose verdict this is.")


class RejectionsSerializer(VerdictSerializer):
    """This body rejects several requests for one reason."""

    ids = ListField(child=CharField(), max_length=1000)


class AmendmentSerializer(StrictSerializer):
    """An amendment holds what a requester may change while their request is pending."""

    note = CharField(required=False, allow_blank=True, max_length=MAX_NOTE_LENGTH)
    run_when_approved = BooleanField(required=False)


class AccessSerializer(StrictSerializer):
    """This body asks for one role or one tool, for some hours."""

    role = CharField(required=False)
    tool = CharField(required=False, help_text="Its name for hosts.")
    hours = IntegerField()
    reason = CharField(max_length=MAX_NOTE_LENGTH)


class TermsSerializer(RowSerializer):
    """A grade's terms say how many approvals its calls need, and how long a request stays valid."""

    class Meta:
        model = GradeTerms
        fields = ["grade", "approvals", "minutes_to_decide", "minutes_to_run", "requester_confirms", "revision"]
