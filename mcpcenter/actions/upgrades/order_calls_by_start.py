"""This step corrects the search index and the sessions, which were made from the times at which calls ended."""

from audit import bloom
from mcpcenter.actions.audit_log import rollups, search_index
from mcpcenter.models import Block


def run() -> None:
    for last in list(Block.objects.values_list("last", flat=True)):
        block = Block.objects.get(last=last)
        calls = rollups.read_calls_between(block.first - 1, block.last)
        search_index.set_block_bounds(block, calls)
        # Adding the names for hosts to the filter is many times quicker than making it anew from the arguments.
        block.bits = bloom.add_terms(bytes(block.bits), {call.record.name_term for call in calls})
        block.save()
    rollups.rebuild_sessions()
