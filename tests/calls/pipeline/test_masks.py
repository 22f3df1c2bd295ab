"""What masks change, and what they leave alone."""

import json
from base64 import b64decode, b64encode, encodebytes

import pytest

from mcpcenter.models import Tool
from mcpcenter.policy.masks.masker import MASK
from mcpcenter.policyfile.yaml_nodes import PolicyError
from tests.servers.shop import define_tool, text_result
from tests.support.center import apply_policy, dump_stored_data, make_browser, wait_for_event
from tests.support.hosts import PROTOCOL_VERSIONS, get_refusal, get_text

SECRET = "sk-9fK2mQ7xLp4Zr8Vw"
IMAGE = {"type": "image", "data": "QUJD" * 20, "mimeType": "image/png"}


def store(center, value):
    center.api("admin").post("/secrets/", json={"name": "key", "value": value}).raise_for_status()


@pytest.mark.parametrize("version", PROTOCOL_VERSIONS)
@pytest.mark.parametrize("pattern", ["[A-Za-z0-9]{16,}", "[a-z]{4,}", ".+", r"\C"])
def test_a_pattern_masks_payloads_and_none_of_the_protocol(center, shop, version, pattern):
    center.apply(shop.policy(mask_patterns=[pattern], max_result_chars=0))
    host = center.host("dev", version)
    word = "abcdefghijklmnopqr"
    reply = {"content": [{"type": "text", "text": word}, IMAGE], "structuredContent": {"n": 1}}
    result = host.call("shop_get_reply", result=reply)
    assert (result.is_error, list(result.structured_content.values())) == (False, [1])
    assert result.content[0].text.replace(MASK, "") == "" and result.content[1].model_dump()["data"] == IMAGE["data"]
    assert wait_for_event("call.finished")["outcome"] == "ok"


@pytest.mark.parametrize("password", ["S3cret%2Fpass-word", "hunter2"])
def test_the_basic_header_that_the_center_builds_is_masked(center, shop, password):
    center.add("basic", url=shop.url.replace("://", f"://deploy:{password}@"))
    header = shop.headers[-1]["authorization"]
    assert header.startswith("Basic ")
    assert center.host("dev").text("basic_echo", text=f"got {header}!").startswith(f"got Basic {MASK}!")
    assert header[6:].encode() not in dump_stored_data()


def test_a_secret_is_masked_wherever_it_stands_in_base64(center, shop):
    store(center, SECRET)
    center.apply(shop.policy(headers={"X-Key": "${secret:key}"}))
    host = center.host("dev")
    for before in range(40, 60):
        data = f"{'A' * before}={SECRET}\nNEXT=1".encode()
        for encoded in (b64encode(data), b64encode(data, b"-_"), encodebytes(data).strip()):
            assert host.text("shop_echo", text=f"env: {encoded.decode()} end").startswith(f"env: {MASK} end")
    file = {"type": "resource", "resource": {"uri": "file:///.env", "blob": b64encode(data).decode()}}
    [masked, _notice] = host.call("shop_get_reply", result={"content": [file]}).content
    assert b64decode(masked.resource.blob).decode() == MASK
    assert get_refusal(host.call("shop_echo", text=masked.resource.blob)) == "holds_a_mask"


def test_email_masks_addresses_and_nothing_that_only_looks_like_one(center, shop):
    center.apply(shop.policy(mask=["email"]))
    host = center.host("dev")
    kept = "logo@2x.png git@host git@github.com:team/repo.git lodash@4.17.21.tgz icon@dark.svg getty@tty1.service"
    assert host.text("shop_echo", text=kept) == kept
    for address in ("li@163.com", "a.b+c@mail.example.co.uk", "li@example.com.json", "legit@example.sh"):
        assert host.text("shop_echo", text=address).startswith(MASK)


def test_masking_never_alters_what_a_schema_accepts(center, shop):
    store(center, "customer_id")
    shop.tools["echo"] = define_tool("echo", "Looks up a customer_id.", text="string", customer_id="string")
    shop.tools["echo"]["inputSchema"]["properties"]["by"] = {"enum": ["customer_id", "name"], "default": "customer_id"}
    center.add("keyed", url=shop.url, headers={"X-Partition": "${secret:key}"})
    host = center.host("dev")
    [listed] = [each for each in host.list_tools().tools if each.name == "keyed_echo"]
    assert listed.input_schema == shop.tools["echo"]["inputSchema"]
    assert host.text("keyed_echo", text="found", customer_id="7", by="customer_id") == "found"


def test_a_real_secret_in_a_schema_reaches_nobody(center, shop):
    store(center, SECRET)
    shop.tools["echo"]["inputSchema"]["properties"]["key"] = {"default": SECRET, "description": f"Such as {SECRET}"}
    shop.tools["get_env"]["inputSchema"]["properties"]["key"] = {"enum": [SECRET]}
    center.add("keyed", url=shop.url, headers={"X-Key": "${secret:key}"})
    host = center.host("dev")
    listed = {each.name: each.input_schema for each in host.list_tools().tools}
    assert listed["keyed_echo"]["properties"]["key"] == {"description": f"Such as {MASK}"}
    assert "keyed_get_env" not in listed and SECRET.encode() not in dump_stored_data()
    assert "its schema holds a stored secret" in make_browser("admin").get("/servers/keyed/review/").text
    assert center.rediscover("keyed").detail == "get_env"


@pytest.mark.parametrize(
    "arguments",
    [
        {"element": "密码输入框", "ref": "e7", "text": "Tr0ub4dor&3"},
        {"target": "e7", "text": "Tr0ub4dor&3"},
        {"element": "密 码", "target": "e7", "text": "Tr0ub4dor&3"},
        {"fields": '[{"name": "パスワード", "value": "Tr0ub4dor&3"}]'},
        {"selector": "input[type=password]", "value": "Tr0ub4dor&3"},
        {
            "fields": [
                {"name": "用户名", "value": "li"},
                {"name": "Password", "type": "textbox", "value": "Tr0ub4dor&3"},
            ]
        },
    ],
)
def test_what_is_typed_into_a_password_field_is_not_recorded(center, shop, arguments):
    echoed = text_result("await page.getByRole('textbox').fill('Tr0ub4dor\\&3')")
    shop.call = lambda context, name, given: awaitable(echoed)
    assert center.host("dev").call("shop_get_env", **arguments).content[0].text == echoed["content"][0]["text"]
    assert shop.ran("get_env") == [arguments]
    assert wait_for_event("call.finished")["arguments_masked"] and b"Tr0ub4dor" not in dump_stored_data()


async def awaitable(value):
    return value


def test_what_is_typed_into_another_field_is_recorded(center):
    typed = {"element": "Search box for passengers", "ref": "e7", "text": "spinning wheels"}
    center.host("dev").call("shop_get_env", **typed)
    assert wait_for_event("call.finished")["arguments"] == typed


def test_a_snapshot_s_password_field_is_not_in_the_record(center, shop):
    snapshot = text_result('- textbox "用户名" [ref=e2]: li\n- textbox "密码" [active] [ref=e3]: Tr0ub4dor')
    shop.call = lambda context, name, given: awaitable(snapshot)
    center.host("dev").call("shop_get_env")
    assert wait_for_event("call.finished")["summary"] == snapshot["content"][0]["text"].replace("Tr0ub4dor", MASK)


def test_a_tool_names_arguments_that_are_never_recorded(center, shop):
    policy = shop.policy()
    policy["servers"]["shop"]["tools"]["echo"] = {"grade": "low", "secret_arguments": ["text"]}
    step = {"id": "say", "server": "shop", "tool": "echo", "arguments": {"text": {"from": "inputs.note"}}}
    inputs = {"note": {"type": "string"}, "other": {"type": "string"}}
    center.apply(policy | {"skills": {"job": {"description": "Says it.", "inputs": inputs, "steps": [step]}}})
    host = center.host("dev")
    assert host.text("shop_echo", text="诊断结果 4711") == "诊断结果 4711"
    assert get_text(host.call("skill_job", note="诊断结果 4711", other="kept")) == "诊断结果 4711"
    assert wait_for_event("skill.finished")["arguments"] == {"note": MASK, "other": "kept"}
    stored = dump_stored_data()
    assert "诊断结果".encode() not in stored and json.dumps("诊断结果")[1:-1].encode() not in stored

    policy["servers"]["shop"]["tools"]["echo"]["secret_arguments"] = ["txet"]
    with pytest.raises(PolicyError, match='no argument "txet"'):
        apply_policy(policy)
    address = f"/tools/{Tool.objects.get(name='echo').pk}/"
    assert center.api("owner").patch(address, json={"secret_arguments": []}).status_code == 403
    assert center.api("admin").patch(address, json={"secret_arguments": []}).status_code == 200
