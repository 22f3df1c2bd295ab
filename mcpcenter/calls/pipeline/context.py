"""Defines the typed state that a call carries through the pipeline. Its events are derived from this."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcpcenter.calls.call import Call
from mcpcenter.calls.pipeline.recorded_arguments import RecordedArguments, prepare_arguments
from mcpcenter.calls.pipeline.result_pages import PageLimit, get_page_limit
from mcpcenter.models.deferred_calls import ToolNames
from mcpcenter.policy.decision import Decision
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Grade
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot


@dataclass(slots=True)
class CallContext:
    """Holds a call that names a known tool, with the decision on it and the policy that made that decision."""

    snapshot: CenterSnapshot
    call: Call
    tool: Tool
    decision: Decision
    recorded_arguments: RecordedArguments
    collecting_host: str | None  # The name of the host to which the result's pages are fitted.
    ticket_id: str = ""
    approvers: Sequence[str] | None = None  # None for a call that needed no approval.

    @classmethod
    def build(cls, snapshot: CenterSnapshot, call: Call, tool: Tool, decision: Decision) -> "CallContext":
        """Return the context of a call that has just been decided."""
        return cls(snapshot, call, tool, decision, prepare_arguments(snapshot, call, tool), call.origin.host)

    @property
    def names(self) -> ToolNames:
        """The names by which events refer to the tool."""
        return ToolNames(self.tool.exposed_name, self.tool.server.slug, self.tool.name)

    @property
    def is_step(self) -> bool:
        """Whether the call is a step of a skill, so that its result goes to the skill and not to a model."""
        return self.call.step is not None

    @property
    def is_approved(self) -> bool:
        """Whether the call runs on an approval."""
        return self.approvers is not None

    @property
    def may_retry(self) -> bool:
        """Whether the call may be sent again after it may have reached its server."""
        return self.tool.grade is Grade.LOW and not self.is_approved

    @property
    def page_limit(self) -> PageLimit | None:
        """The size of the result's pages, or None if it stays whole."""
        return None if self.is_step else get_page_limit(self.tool.kind, self.tool, self.collecting_host)
