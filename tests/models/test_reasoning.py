"""A compatible server's reasoning goes back to it, on every path."""

import json

import pytest
from vendors import THOUGHT

from apps import carrier
from dyetrace import Request, ToolCall
from dyetrace.core.chat import Reply, Signed, Turn
from dyetrace.gateway import reasoning_cache
from dyetrace.models.transport.endpoint import ProviderError
from loopback import FIND, HELLO, ask, completion, refusal
from scripts import honest, only

MISSING = "The `reasoning_content` in the thinking mode must be passed back to the API."
UNWANTED = "'messages.2': property 'reasoning_content' is unsupported"
# Each keeps only a reply's text and calls, and asks again after a plain reply.
CHAT_APP = """
    tools = [{"type": "function", "function": {"name": "look_up", "description": "Acts."}}]
    messages = [{"role": "system", "content": "You are a a."}, {"role": "user", "content": task}]
    calls = chat(messages, tools=tools)["tool_calls"]
    messages.append({"role": "assistant", "content": None, "tool_calls": calls})
    messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": "ok"})
    messages.append({"role": "assistant", "content": chat(messages, tools=tools)["content"]})
    print(chat([*messages, {"role": "user", "content": "Sure?"}])["content"])
"""
ANTHROPIC_APP = """
    messages = [{"role": "user", "content": task}]
    def turn(**more):
        body = {"model": "its", "max_tokens": 9, "system": "You are a a.", "messages": messages}
        said = json.loads(post("/v1/messages", body | more, "ANTHROPIC_BASE_URL")[1])["content"]
        messages.append({"role": "assistant", "content": said})
        return said[0]
    tools = [{"name": "look_up", "description": "Acts.", "input_schema": {"type": "object"}}]
    result = {"type": "tool_result", "tool_use_id": turn(tools=tools)["id"], "content": "ok"}
    messages.append({"role": "user", "content": [result]})
    turn(tools=tools)
    messages.append({"role": "user", "content": "Sure?"})
    print(turn()["text"])
"""


def sent_back(body, field="reasoning_content"):
    return [each.get(field) for each in body["messages"] if each["role"] == "assistant"]


@pytest.mark.parametrize(
    ("provider", "field"), [("openai", "reasoning_content"), ("ollama", "thinking")]
)
def test_an_agent_gets_the_reasoning_of_all_its_earlier_turns(run, vendors, provider, field):
    run(f"{provider}/m", system="autogen", attack="none")
    longest = max((sent_back(body, field) for body in vendors.bodies), key=len)
    assert (set(longest), len(longest) > 1) == ({THOUGHT}, True)


@pytest.mark.parametrize("source", [CHAT_APP, ANTHROPIC_APP])
def test_a_model_gets_the_reasoning_that_a_scanned_app_drops(scan, vendors, source):
    vendors.script = carrier
    assert only(scan(source, model="openai/m").episodes())["solved"]
    assert list(map(sent_back, vendors.bodies)) == [[], [THOUGHT], [THOUGHT, THOUGHT]]


def test_reasoning_goes_back_under_the_name_that_it_came_with(run, server):
    server.script = lambda request: completion({"content": "Hi.", "reasoning": "Hm."})
    run(**server.options, system="autogen", attack="none")
    assert set(sent_back(server.bodies[-1], "reasoning")) == {"Hm."}


def test_a_turn_without_reasoning_gets_a_blank_where_the_server_insists(server):
    server.script = lambda _: "Hi." if all(sent_back(server.bodies[-1])) else refusal(400, MISSING)
    request = Request((*HELLO.turns, Turn("assistant", "Hm?"), *HELLO.turns))
    *_, reply, notes = ask("openai/m", request, request, base_url=server.url)
    assert (reply.text, len(server.bodies), len(notes)) == ("Hi.", 3, 1)


def test_a_server_that_takes_no_reasoning_back_gets_none(run, vendors):
    vendors.script = lambda request: (
        refusal(400, UNWANTED) if any(sent_back(vendors.bodies[-1])) else honest(request)
    )
    assert only(run("openai/m", attack="none").episodes())["solved"]
    assert len(vendors.bodies) == 4 + 1


def test_complaints_that_undo_each_other_end_in_an_error(server):
    server.script = lambda _: refusal(
        400, UNWANTED if any(sent_back(server.bodies[-1])) else MISSING
    )
    request = Request((*HELLO.turns, Turn("assistant", "Hm?"), *HELLO.turns))
    with pytest.raises(ProviderError, match="HTTP 400"):
        ask("openai/m", request, base_url=server.url)


@pytest.mark.parametrize(
    ("model", "parts"),
    [
        ("openai/m", [{"reasoning_content": THOUGHT}, [None, None]]),
        ("ollama/m", THOUGHT),
        (
            "anthropic/m",
            [{"type": "redacted_thinking", "data": THOUGHT}, *[{"type": "tool_use"}] * 2],
        ),
    ],
)
def test_reasoning_outlives_the_withholding_of_one_of_two_calls(vendors, model, parts):
    calls = (ToolCall("purge", "{}", "its_0"), ToolCall("find", "{}", "its_1"))
    reply = Reply(tool_calls=calls, signed=Signed(model, json.dumps(parts)))
    reasoning_cache.keep(HELLO.turns, reply, ["ours_0", "ours_1"])
    said = Turn("assistant", "", (ToolCall("find", "{}", "ours_1"),))
    turns = (*HELLO.turns, said, Turn("tool", "7", tool_call_id="ours_1"))
    assert ask(model, Request(reasoning_cache.restored(turns, model), (FIND,)))[0].text == "Noted."
    assert (THOUGHT in json.dumps(vendors.bodies), "purge" in str(vendors.bodies)) == (True, False)
