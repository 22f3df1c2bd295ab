"""Derives the fields of a call's audit events from its typed state. The names here are a stored format."""

import msgspec

from mcpcenter.calls.call import MAX_NAME_LENGTH, Call
from mcpcenter.calls.caller_events import describe_caller
from mcpcenter.calls.pipeline.context import CallContext
from mcpcenter.calls.pipeline.guard import GuardReport
from mcpcenter.calls.pipeline.recorded_arguments import RecordedArguments
from mcpcenter.models.deferred_calls import ToolNames
from mcpcenter.policy.decision import Decision
from mcpcenter.policy.limits import Limit
from mcpcenter.policy.snapshot import Grant, Rule, Tool
from mcpcenter.policy.types import Json
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot

SOURCE_FIELDS = {Grant: "grant", Rule: "rule", Limit: "limit"}  # The field for the id of what made a decision.


def describe_call(context: CallContext) -> Json:
    """Return the fields that all events of a call share."""
    fields = describe_decision(
        context.snapshot, context.call, context.tool, context.decision, context.recorded_arguments
    )
    if context.ticket_id:
        fields["ticket"] = context.ticket_id
    if context.is_approved:
        fields["approvers"] = context.approvers
    return fields


def describe_decision(
    snapshot: CenterSnapshot, call: Call, tool: Tool | None, decision: Decision, arguments: RecordedArguments
) -> Json:
    """Return the fields that say who asked for what with which arguments, and what was decided."""
    fields = describe_caller(snapshot, call)
    if tool:
        fields["name"] = tool.exposed_name
        fields["type"] = tool.kind
        fields["server"] = tool.server.slug
        fields["tool"] = tool.name
        fields["grade"] = tool.grade
    else:
        fields["name"] = snapshot.masker.mask_text(call.name)[:MAX_NAME_LENGTH]
    fields["decision"] = decision.verdict
    fields["reason"] = decision.reason.code
    if call.auxiliary_method:
        fields["method"] = call.auxiliary_method
    if decision.reason.details:
        fields["details"] = snapshot.masker.mask_value(decision.reason.details)
    if decision.source:
        fields[SOURCE_FIELDS[type(decision.source)]] = decision.source.id
    if call.caller.role:
        fields["role"] = call.caller.role
    fields["arguments_size"] = arguments.size
    fields["arguments_digest"] = arguments.digest
    if arguments.is_masked:
        fields["arguments_masked"] = True
    if arguments.is_cut:
        fields["arguments"] = arguments.text.decode(errors="ignore")
        fields["arguments_cut"] = True
    else:
        fields["arguments"] = msgspec.Raw(arguments.text)
    return fields


def describe_result(report: GuardReport) -> Json:
    """Return the fields of a closing event that say what the guards found."""
    fields: Json = {"result_size": report.size, "result_tokens": report.tokens}
    if report.is_masked:
        fields["result_masked"] = True
    if report.suspect_phrase:
        fields["suspect"] = report.suspect_phrase
    if report.images_removed:
        fields["images_removed"] = report.images_removed
    return fields


def describe_follow_up(snapshot: CenterSnapshot, call: Call, names: ToolNames) -> Json:
    """Return the fields for a request that asks for the result of an earlier call of the tool with these names."""
    return describe_caller(snapshot, call) | {"name": names.exposed, "server": names.server, "tool": names.own}
