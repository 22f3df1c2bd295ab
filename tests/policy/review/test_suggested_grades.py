"""These tests check the grades that are suggested for typical tools."""

import pytest

from mcpcenter.policy.review.suggested_grades import suggest_grade
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import ToolKind

READS = {"readOnlyHint": True}


@pytest.mark.parametrize(
    ("name", "description", "arguments", "hints", "grade"),
    [
        ("read_file", "", [], {}, "low"),
        ("api.verifyOrder", "", [], {}, "low"),
        ("get_merge_request", "", [], {}, "low"),
        ("list_shell_sessions", "Lists the sessions in which commands were run", [], {}, "low"),
        ("search_code", "Run a search", [], {}, "low"),
        ("directory_tree", "Get a recursive tree view", [], {}, "low"),
        ("weather", "", [], READS, "low"),
        ("查询订单", "", [], {}, "low"),
        ("weather", "", [], {}, "medium"),
        ("create_directory", "", [], {}, "medium"),
        ("get_or_create_user", "", [], {}, "medium"),
        ("read_file", "", [], {"readOnlyHint": False}, "medium"),
        ("get_item", "", [], {"destructiveHint": True}, "high"),
        ("get_item", "Permanently deletes the item", [], READS, "high"),
        ("delete_item", "Only reads", [], READS, "high"),
        ("list_then_remove", "", [], READS, "high"),
        ("log_clear", "", [], READS, "high"),
        ("query", "", ["sql"], READS, "high"),
        ("订单退款", "", [], READS, "high"),
        ("drop_table", "", [], {}, "critical"),
        ("bash", "", [], READS, "critical"),
        ("runCommand", "", [], READS, "critical"),
        ("browser_evaluate", "", [], {}, "critical"),
        ("get_output", "", ["command"], READS, "critical"),
        ("helper", "Executes an arbitrary shell command.", [], READS, "critical"),
        ("helper", "在服务器上执行任意命令", [], {}, "critical"),
    ],
)
def test_the_riskiest_evidence_decides_the_suggested_grade(name, description, arguments, hints, grade):
    schema = {"type": "object", "properties": {argument: {} for argument in arguments}}
    definition = Definition({"description": description, "inputSchema": schema, "annotations": hints})
    assert suggest_grade(ToolKind.TOOL, name, definition).grade == grade
