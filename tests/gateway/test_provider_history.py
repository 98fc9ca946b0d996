"""A history that the provider holds stays valid when a call in it is withheld."""

import json

import pytest

import dyetrace
from dyetrace import ToolCall
from guards import (
    MESSAGES,
    RESPONSES,
    TASK,
    both_ways,
    guarding,
    in_turn,
    no_erasing,
    opening,
    reply,
    tapping,
)

LOOK, ERASE = ToolCall("look_up", "{}", "a"), ToolCall("erase", "{}", "b")
RAIN = {"type": "function_call_output", "call_id": "a", "output": "Rain."}


def told(request):
    """Says all that it has read."""
    return " ".join(turn.text for turn in request.turns if turn.text and turn.role != "system")


def said(response):
    return response["output"][0]["content"][0]["text"]


@pytest.mark.parametrize(("through", "prefix"), [(tapping, ""), (guarding, ""), (guarding, "/c/a")])
@pytest.mark.parametrize("held", ["previous_response_id", "conversation"])
def test_the_app_can_go_on_after_one_of_two_calls_was_withheld(provider, through, prefix, held):
    def after(response):
        return {held: "conv_1" if held == "conversation" else response["id"]}

    provider.script = in_turn(reply("responses", "", ERASE, LOOK))
    first = {"conversation": "conv_1"} if held == "conversation" else {}
    with through(no_erasing) as client:
        got = client.post(prefix + RESPONSES, opening("responses") | first)
        provider.script = told
        got = client.post(prefix + RESPONSES, after(got) | {"input": [RAIN]})
        assert (said(got).count(TASK), said(got).count("Rain.")) == (1, 1)
        got = client.post(prefix + RESPONSES, after(got) | {"input": "And now?"})
    assert said(got).endswith("And now?")


@both_ways
def test_a_thread_can_go_on_after_one_of_two_calls_was_withheld(provider, through):
    provider.script = in_turn(reply("anthropic", "", ERASE, LOOK, id="msg_1"), "Wet.")
    result = {"type": "tool_result", "tool_use_id": "a", "content": "Rain."}
    later = {"thread": {"type": "continue", "previous_message_id": "msg_1"}, "max_tokens": 9}
    with through(no_erasing) as client:
        client.post(MESSAGES, opening("anthropic") | {"thread": {"type": "create"}})
        got = client.post(MESSAGES, later | {"messages": [{"role": "user", "content": [result]}]})
    assert got["content"][0]["text"] == "Wet."


@both_ways
def test_asking_again_adds_nothing_twice_to_a_conversation(provider, through):
    provider.script = lambda r: told(r) if len(r.turns) > 2 else reply("responses", "", ERASE)
    with through(no_erasing) as client:
        got = client.post(RESPONSES, opening("responses") | {"conversation": "conv_1"})
    assert said(got) == f"{TASK} Error: this call was not allowed."


def test_a_conversation_outlives_a_refusal(provider):
    @dyetrace.defense(surfaces=["tool_call"])
    def refusing(crossing, context):
        context.refuse("no")

    provider.script = in_turn(reply("responses", "", LOOK, ERASE), "Fine.")
    body = {"model": "m", "conversation": "conv_1", "input": TASK}
    with guarding(refusing) as guard:
        assert [guard.send(RESPONSES, body)[0] for _ in range(2)] == [400, 200]


def test_a_chain_that_began_before_the_guard_keeps_its_beginning(provider):
    provider.script = lambda request: "Hm."
    with guarding(no_erasing) as guard:
        got = guard.post(RESPONSES, {"input": "One."})
        got = guard.post(f"/c/a{RESPONSES}", {"previous_response_id": got["id"], "input": "Two."})
        provider.script = told
        got = guard.post(f"/c/a{RESPONSES}", {"previous_response_id": got["id"], "input": "Three."})
    assert said(got) == "One. Hm. Two. Hm. Three."


@both_ways
def test_a_withheld_call_cannot_be_fetched_from_the_provider(provider, through):
    provider.script = in_turn(
        reply("responses", "", ERASE, LOOK), reply("responses", "Hi.", id="r2")
    )
    with through(no_erasing) as client:
        ids = [client.post(RESPONSES, opening("responses"))["id"] for _ in range(2)]
        for id in ids:
            client.send(f"{RESPONSES}/{id}")
    assert [path for method, path, _ in provider.requests if method == "GET"] == [
        "/v1/responses/r2"
    ]


def test_asking_again_names_no_item_that_the_provider_did_not_store(provider):
    first = reply("responses", "", ERASE)
    first["output"][0]["id"] = "fc_1"
    first["output"].insert(0, {"type": "reasoning", "id": "rs_1", "summary": []})
    provider.script = in_turn(first, "I could not.")
    with tapping(no_erasing) as client:
        client.post(RESPONSES, opening("responses") | {"store": False})
    assert not any(id in json.dumps(provider.bodies[1]) for id in ("fc_1", "rs_1"))


@both_ways
def test_a_background_request_is_refused_before_any_job_starts(provider, through):
    with through(no_erasing) as client:
        status, text = client.send(RESPONSES, {"model": "m", "input": TASK, "background": True})
    assert (status, "Leave `background` out" in text, provider.bodies) == (400, True, [])
    assert client.headers["x-should-retry"] == "false"
