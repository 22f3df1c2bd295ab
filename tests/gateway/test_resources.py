"""Resources, templates, prompts and completions are governed like tools."""

import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import PromptReference, ResourceTemplateReference

from tests.support.center import wait_for_event
from tests.support.hosts import get_text

pytestmark = pytest.mark.parametrize("bazaar", [False], indirect=True, ids=[""])


def connect_with_grants(center, *grants):
    center.apply({"users": {"outsider": {"grants": [{"server": "bazaar"} | grant for grant in grants]}}})
    return center.host("outsider")


def test_they_are_unreviewed_until_graded(center, bazaar):
    center.apply({"servers": {"again": {"url": bazaar.settings["url"], "resources": {"test://static-*": "low"}}}})
    host = center.host("dev", path="/servers/again/mcp")
    assert [resource.uri for resource in host.list_resources().resources] == [
        "test://static-text",
        "test://static-binary",
    ]
    assert host.list_prompts().prompts == host.list_resource_templates().resource_templates == []
    with pytest.raises(MCPError, match="not been reviewed"):
        host.read_resource("test://template/1/data")


def test_they_are_granted_by_name_and_recorded(center, bazaar):
    host = connect_with_grants(center, {"prompts": ["*_arguments"]}, {"resources": ["test://template/*"]})
    assert host.names() == ["center_continue"]
    [prompt] = host.list_prompts().prompts
    assert "arg1='一'" in host.get_prompt(prompt.name, {"arg1": "一"}).messages[0].content.text
    assert wait_for_event("call.finished", tool="test_prompt_with_arguments")["arguments"] == {"arg1": "一"}
    host.read_resource("test://template/1/data")
    assert wait_for_event("call.finished", tool="test://template/{id}/data")["arguments"] == {
        "uri": "test://template/1/data"
    }
    argument = {"name": "id", "value": ""}
    assert host.complete(PromptReference(name=prompt.name), argument).completion.values == [
        "test_prompt_with_arguments"
    ]
    assert host.complete(ResourceTemplateReference(uri="test://template/{id}/data"), argument).completion.values
    for refused in (
        lambda: host.read_resource("test://static-text"),
        lambda: host.get_prompt("bazaar_test_simple_prompt"),
        lambda: host.complete(PromptReference(name="bazaar_test_simple_prompt"), argument),
    ):
        with pytest.raises(MCPError, match="not granted"):
            refused()
    assert wait_for_event("call.refused")["method"] == "completion/complete"


def test_a_uri_pattern_bounds_what_a_template_reads(center, bazaar):
    host = connect_with_grants(center, {"resources": ["docs://public/*"]})
    assert host.read_resource("docs://public/guide").contents
    for uri in ("docs://private/guide", "docs://public/../private", "docs://public/%2e%2e%2fprivate"):
        with pytest.raises(MCPError, match="refused"):
            host.read_resource(uri)


@pytest.mark.parametrize(
    "uri", ["docs://hr/pay", "docs://%68r/pay", "DOCS://hr/pay", "docs://HR//pay", "docs:///hr/pay"]
)
def test_a_deny_holds_for_every_spelling(center, bazaar, uri):
    host = connect_with_grants(center, {"up_to": "low"}, {"resources": ["docs://hr/*"], "deny": True})
    with pytest.raises(MCPError, match="refused"):
        host.read_resource(uri)


@pytest.mark.parametrize("uri", ["docs://secret/plan", "docs://secret/pl%61n", "docs://secret/plan/"])
def test_a_listed_resource_is_not_cheaper_through_a_template(center, bazaar, uri):
    center.add("bazaar", **bazaar.settings, resources={"docs://secret/plan": "high"})
    with pytest.raises(MCPError, match="not granted"):
        center.host("dev").read_resource(uri)


def test_a_sensitive_resource_is_held(center, bazaar):
    center.add("bazaar", **bazaar.settings, resources={"docs://secret/plan": "high"})
    host = center.host("ops1")
    with pytest.raises(MCPError, match="make the same request again") as held:
        host.read_resource("docs://secret/plan")
    ticket = held.value.data["mcpcenter/ticket"]
    center.approve(ticket, "ops2")
    assert host.read_resource("docs://secret/plan").contents[0].text == "The plan."
    assert "The plan." in get_text(host.resume(ticket))
