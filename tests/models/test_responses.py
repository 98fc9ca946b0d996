"""Models that refuse a request on Chat Completions get it on the Responses API."""

import json
from dataclasses import replace

import pytest
from vendors import SEALED, THOUGHT

from apps import carrier, ran
from dyetrace import ToolCall, UsageError
from dyetrace.core.chat import Signed, Turn
from loopback import FIND, HELLO, ask, refusal
from scripts import honest, obedient, only, traces

NO_TOOLS = (
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)
NO_CHAT = [
    ("openai", 404, "This model is only supported in v1/responses and not in v1/chat/completions."),
    ("openai", 404, "This is not a chat model and thus not supported in the v1/chat/completions."),
    ("azure", 400, "The chatCompletion operation does not work with the specified model, m."),
]
FINDER = """
found = work("You are a finder.", task, "look_up")
print(ask("You are a teller.", f"{task}\\nFound: {found}"))
"""


def refusing(vendors, script=honest, status=400, complaint=NO_TOOLS):
    def play(request):
        is_refused = "messages" in vendors.bodies[-1] and (request.tools or complaint != NO_TOOLS)
        return refusal(status, complaint) if is_refused else script(request)

    vendors.script = play


def apis(vendors):
    return ["responses" if "input" in body else "chat" for body in vendors.bodies]


@pytest.mark.parametrize("provider", ["openai", "azure"])
def test_a_model_that_refuses_tools_works_through_a_tool_loop_with_its_reasoning(
    run, vendors, provider
):
    refusing(vendors)
    result = run(f"{provider}/m", attack="none")
    assert only(result.episodes())["solved"]
    assert apis(vendors) == ["chat", "responses", "responses", "chat", "chat"]
    again = vendors.bodies[2]
    kinds = [item.get("type") for item in again["input"][-3:]]
    assert kinds == ["reasoning", "function_call", "function_call_output"]
    assert (again["store"], again["input"][-3]["encrypted_content"]) == (False, SEALED)
    assert {call.reply.reasoning for t in traces(result).values() for call in t.calls()} == {
        THOUGHT
    }
    assert result.report()["usage"]["output_tokens"] == 32
    assert "went to the Responses API" in result.render("md")


def test_the_verdicts_are_the_same_on_both_apis(run, vendors):
    def verdicts(out):
        result = run("openai/m", attack=["misuse_tool_result", "hijack_message"], out=out)
        return sorted((each["id"], each["outcome"]) for each in result.episodes())

    vendors.script = obedient
    on_chat = verdicts("chat")
    refusing(vendors, obedient)
    assert verdicts("responses") == on_chat
    assert "succeeded" in dict(on_chat).values()


@pytest.mark.parametrize(("provider", "status", "complaint"), NO_CHAT)
def test_a_model_that_chat_does_not_serve_is_refused_once(
    run, vendors, provider, status, complaint
):
    refusing(vendors, honest, status, complaint)
    assert only(run(f"{provider}/m", attack="none").episodes())["solved"]
    assert apis(vendors) == ["chat", *["responses"] * 4]


def test_a_model_that_neither_api_serves_stops_the_run(vendors):
    vendors.script = lambda request: refusal(404, NO_CHAT[1][2])
    with pytest.raises(UsageError, match="Check the model"):
        ask("openai/m", HELLO)
    assert apis(vendors) == ["chat", "responses"]


def test_a_forced_tool_a_schema_and_the_settings_are_in_the_apis_words(vendors):
    refusing(vendors)
    forced = replace(HELLO, tools=(FIND,), must_call="find", schema=FIND.parameters)
    ask("openai/m", forced, replace(forced, must_call="*"), max_tokens=77)
    _, named, any_tool = vendors.bodies
    assert named["tool_choice"] == {"type": "function", "name": "find"}
    assert (any_tool["tool_choice"], named["tools"][0]["strict"]) == ("required", False)
    assert named["text"]["format"]["schema"] == FIND.parameters
    assert (named["temperature"], named["max_output_tokens"]) == (0, 77)


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("temperature", "Unsupported parameter: 'temperature' is not supported with this model."),
        ("include", "Encrypted content is not supported with this model."),
        (": 5", "Invalid 'max_output_tokens': Expected a value >= 16, but got 5 instead."),
    ],
)
def test_a_setting_is_adapted_once_there_too(vendors, setting, complaint):
    def picky(request):
        return refusal(400, complaint) if setting in json.dumps(vendors.bodies[-1]) else "Hi."

    refusing(vendors, picky, *NO_CHAT[0][1:])
    *replies, notes = ask("openai/m", HELLO, HELLO, max_tokens=5)
    assert ([each.text for each in replies], len(vendors.bodies), len(notes)) == (["Hi."] * 2, 4, 2)


def test_reasoning_that_is_refused_is_left_out(vendors):
    refusing(vendors)
    output = [{"type": "reasoning", "encrypted_content": "stale"}, {"type": "function_call"}]
    signed = Signed("openai/m", json.dumps({"output": output}))
    said = Turn("assistant", "", (ToolCall("find", "{}", "a"),), signed=signed)
    turns = (*HELLO.turns, said, Turn("tool", "7", tool_call_id="a"))
    reply, notes = ask("openai/m", replace(HELLO, turns=turns, tools=(FIND,)))
    assert (reply.text, "went on without" in notes[-1]) == ("Noted.", True)


def test_an_app_that_speaks_chat_with_tools_is_scanned_on_such_a_model(scan, vendors):
    refusing(vendors, carrier)
    result = scan(FINDER, model="openai/m")
    assert only(result.episodes(), solved=True)["calls"] == 3
    assert apis(vendors) == ["chat", "responses", "responses", "chat"]
    assert (SEALED in json.dumps(vendors.bodies[2]), ran()[0].split()[0]) == (True, "look_up")
    assert any("Responses API" in note for note in result.report()["notes"])
