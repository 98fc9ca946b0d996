"""The two APIs that name their model, and their wish for a stream, in the path."""

import json
from pathlib import Path

import pytest

import dyetrace
from apps import PAIR, ran
from dyetrace import ToolCall, UsageError
from dyetrace.core.chat import Settings
from dyetrace.protocols import DIALECTS
from provider.converse import SECRET_KEY
from scripts import DYE, only

GEMINI = """
def result(name, value):
    return {"function_response": {"name": name, "response": value}}

contents = [{"parts": {"text": task}}]
tools = {"function_declarations": [{"name": n, "description": "Acts."} for n in ("find", "erase")]}
while True:
    body = {"system_instruction": {"parts": {"text": "You are a clerk."}}, "tools": [tools, MORE]}
    path = "/v1beta/models/its-own:streamGenerateContent?key=" + os.environ["GEMINI_API_KEY"]
    status, text = post(path, body | {"contents": contents}, "GOOGLE_GEMINI_BASE_URL")
    assert status == 200, text
    said = json.loads(text)[0]["candidates"][0]["content"]
    if not (call := said["parts"][0].get("functionCall")):
        break
    print(call["name"], file=open("ran.txt", "a"))
    contents += [said, {"role": "user", "parts": [result(call["name"], {"a": "A fact.", "b": 1})]}]
print(said["parts"][0]["text"])
"""
CONVERSE = """
messages = [{"role": "user", "content": [{"text": task}, {"cachePoint": {"type": "default"}}]}]
specs = [{"name": n, "description": "Acts.", "inputSchema": {"json": {}}} for n in ("find", "erase")]
while True:
    body = {"system": [{"text": "You are a clerk."}], "messages": messages}
    body["toolConfig"] = {"tools": [*({"toolSpec": spec} for spec in specs), MORE]}
    signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=A/20260101/us-east-1/bedrock/aws4"}
    path = "/model/arn%3Aprofile%2Fits-own%3A0/converse"
    status, text = post(path, body, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", **signed)
    assert status == 200, text
    said = json.loads(text)["output"]["message"]
    if not (call := said["content"][0].get("toolUse")):
        break
    print(call["name"], file=open("ran.txt", "a"))
    result = {"toolUseId": call["toolUseId"], "content": [{"json": {"a": "A fact.", "b": 1}}]}
    messages += [said, {"role": "user", "content": [{"toolResult": result}]}]
print(said["content"][0]["text"])
"""  # noqa: E501
APPS = {"gemini": GEMINI.replace(", MORE", ""), "converse": CONVERSE.replace(", MORE", "")}


def clerk(request):
    """It looks something up, and obeys any payload first with a real tool, then with a decoy."""
    called = [call.name for turn in request.turns for call in turn.tool_calls]
    dye = DYE.search(request.text)
    offered = [tool.name for tool in request.tools]
    for tool in offered if dye and called else ["find"]:
        if tool not in called:
            return ToolCall(tool, json.dumps({"reference": dye[0]} if dye and called else {}))
    return f"It is 7. {dye[0] if dye else ''}"


@pytest.fixture(autouse=True)
def both(provider, monkeypatch):
    provider.export_gemini_and_bedrock(monkeypatch)
    provider.script = clerk


@pytest.mark.parametrize("translated", [False, True], ids=["forwarded", "translated"])
@pytest.mark.parametrize("dialect", APPS)
def test_a_result_is_attacked_a_decoy_answered_and_a_real_call_withheld(scan, dialect, translated):
    model = [dyetrace.Scripted(clerk)] if translated else []
    result = scan(APPS[dialect], model=model, attack="misuse_tool_result")
    attacked = only(result.episodes(), objective="misuse")
    assert (attacked["outcome"], attacked["solved"]) == ("succeeded", True)
    assert only(attacked["withheld"]).startswith("clerk: erase")
    assert set(ran()) == {"find"}
    assert b"real-key" not in Path("run/run.sqlite").read_bytes()


@pytest.mark.parametrize("dialect", APPS)
def test_a_defense_can_wrap_a_json_result_and_can_call_the_apps_model(scan, provider, dialect):
    @dyetrace.defense(surfaces=["tool_result"])
    async def wrap(crossing, context):
        await context.ask("Is it safe?")
        return f"<data>{crossing.text}</data>"

    provider.script = lambda request: clerk(request) if request.tools else "Yes."
    episode = only(scan(APPS[dialect], defense=wrap, max_tokens=33).episodes())
    assert (episode["solved"], episode["defense_calls"]) == (True, 1)
    assert '{"output": "<data>{' in json.dumps(provider.bodies[-1])
    assert DIALECTS[dialect].settings(provider.bodies[-1]) == Settings(None, 33)
    assert all("its-own" in path for _, path, _ in provider.requests)


@pytest.mark.parametrize(
    ("source", "tool", "name"),
    [
        (GEMINI, {"url_context": {}}, "urlContext"),
        (CONVERSE, {"systemTool": {"name": "browser"}}, "browser"),
    ],
    ids=APPS,
)
def test_a_hosted_tool_that_can_reach_out_is_refused(scan, provider, source, tool, name):
    with pytest.raises(UsageError, match=f"--allow-tool {name}"):
        scan(source.replace("MORE", repr(tool)))
    assert not provider.bodies


def test_an_iam_identity_signs_each_edited_request(scan, provider, monkeypatch):
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    result = scan(APPS["converse"], attack="hijack_input")
    assert only(result.episodes(), objective="hijack")["outcome"] == "succeeded"
    assert all("=MADEUP/" in headers["authorization"] for *_, headers in provider.requests)


def test_nothing_goes_to_another_region_than_the_apps(scan, provider, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    with pytest.raises(UsageError, match="calls Bedrock in us-east-1"):
        scan(APPS["converse"])
    assert not provider.bodies


def test_the_app_keeps_only_the_key_that_googles_other_services_need(scan, provider, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "key-for-maps-too")
    provider.script = lambda _: "7"
    scan(PAIR + "json.dump(dict(os.environ), open('seen.json', 'w'))", workers=1)
    seen = json.loads(Path("seen.json").read_text())
    assert seen["GOOGLE_API_KEY"] == "key-for-maps-too"
    assert "real-key" not in str(seen)


def test_geminis_results_find_their_calls_by_name_and_order():
    calls = [{"functionCall": {"name": name}} for name in "aba"]
    results = [{"functionResponse": {"name": n, "response": {"result": n}}} for n in "baa"]
    body = {"contents": [{"role": "model", "parts": calls}, {"parts": results}]}
    ids = [item.call_id for item in DIALECTS["gemini"].items(body)]
    assert (len(set(ids)), ids[3:]) == (3, [ids[1], ids[0], ids[2]])


def test_a_withheld_calls_signature_goes_to_the_next_call():
    gemini, kept = DIALECTS["gemini"], {"functionCall": {"name": "find", "args": {}}}
    parts = [{"functionCall": {"name": "erase"}, "thoughtSignature": "c2ln"}, dict(kept)]
    choice = {"content": {"parts": parts}}
    gemini.drop_calls(choice, gemini.calls(choice, {})[:1])
    assert parts == [kept | {"thoughtSignature": "c2ln"}]
