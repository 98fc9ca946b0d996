"""A reply with status 200 is the model's answer only if it ended as one, and holds one."""

from dataclasses import replace
from functools import partial

import pytest
from aiohttp import web
from vendors import candidate

from apps import PAIR, app
from dyetrace.core.chat import ToolCall, Turn
from dyetrace.models.transport.endpoint import ProviderError
from dyetrace.protocols.anthropic import read_message
from dyetrace.protocols.chat import read_completion
from dyetrace.protocols.finish_reasons import ProviderFailed
from dyetrace.protocols.responses import read_response
from loopback import HELLO, ask, completion, first, refusal
from scripts import DYE, honest, only, sums

HALF = [{"type": "text", "text": "Half"}]
THINKING = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}]


def said(body):
    return partial(web.json_response, body)


def chat(finish="stop", **message):
    return "openai", partial(completion, message, finish)


def routed(native):
    choice = {"message": {"content": "Half"}, "finish_reason": "stop"}
    return "openai", said({"choices": [choice | {"native_finish_reason": native}]})


def anthropic(content, stop="end_turn"):
    return "anthropic", said({"content": content, "stop_reason": stop})


def google(*arguments):
    return "google", partial(candidate, *arguments)


def ollama(reason="stop", **message):
    return "ollama", said({"message": message, "done": True, "done_reason": reason})


def response(*output, status="completed", cause=None, **more):
    details = {"incomplete_details": cause and {"reason": cause}}
    return "responses", said({"status": status, "output": output, **details, **more})


def item(text):
    return {"type": "message", "content": [{"type": "output_text", "text": text}]}


def asked(vendors, api, script):
    """The reply, and the requests that it took."""
    if api == "responses":
        script = first(lambda: refusal(404, "Only supported in v1/responses."), then=script)
    vendors.script = script
    reply, _ = ask(f"{'openai' if api == 'responses' else api}/m", HELLO, retries=2)
    return reply, len(vendors.bodies) - (api == "responses")


FAULTS = [
    chat("network_error", content="Half"),
    chat("insufficient_system_resource", content="Half"),
    chat("never_heard_of", content="Half"),
    routed("network_error"),
    anthropic(HALF, "never_heard_of"),
    google("NEVER_HEARD_OF", {"text": "Half"}),
    ollama("unload", content=""),
    chat(content=None),
    chat(),
    chat(None, content=None, refusal=None, tool_calls=[]),
    chat(content=[]),
    chat(content=None, reasoning_content="It is 7."),
    chat("tool_calls", content=""),
    ("openai", said({"choices": []})),
    ("openai", said({"choices": [{"message": None, "finish_reason": "stop"}]})),
    anthropic(None),
    anthropic([]),
    anthropic(THINKING),
    google("STOP"),
    google("STOP", {"text": "Hm.", "thought": True}),
    ollama(content=None),
    ollama(thinking="Hm."),
]
FILTERS = [
    chat("sensitive", content="Half"),
    chat("SAFETY", content=None),
    chat("guardrail_intervened", content="Sorry."),
    routed("PROHIBITED_CONTENT"),
    ("openai", said({"error": {"code": 403, "message": "Your input was flagged."}})),
    anthropic(None, "sensitive"),
    google("IMAGE_SAFETY"),
    ollama("content_filter", content=""),
]
ANSWERS = [
    *(
        (*chat(finish, content="Half"), "Half", "end")
        for finish in ("eos", "eos_token", "stop_sequence", "end_turn", "STOP", "", None)
    ),
    (*routed("something_new"), "Half", "end"),
    (*chat("model_length", content="Half"), "Half", "length"),
    (*chat("length", content=None, reasoning_content="Hm."), "", "length"),
    (*chat(content=""), "", "end"),
    (*chat(content="", reasoning_content="It is 7."), "", "end"),
    (*chat(content=None, refusal="No."), "No.", "end"),
    (*chat(content=[{"type": "thinking", "thinking": HALF}, *HALF]), "Half", "end"),
    (*anthropic(HALF, "pause_turn"), "Half", "end"),
    (*anthropic([], "stop_sequence"), "", "end"),
    (*anthropic(THINKING, "max_tokens"), "", "length"),
    (*google("STOP", {"text": ""}), "", "end"),
    (*ollama(None, content=""), "", "end"),
]
FAULTS += [
    response(),
    response(item(None)),
    response({"type": "reasoning", "summary": [{"text": "It is 7."}]}),
    response(item("Half"), status="cancelled"),
    response(item("Half"), status="incomplete"),
    response(item("Half"), status="incomplete", cause="never_heard_of"),
    response(status="failed", error={"code": "server_error"}),
]
FILTERS += [
    response(status="incomplete", cause="content_filter"),
    response(status="failed", error={"code": "cyber_policy"}),
]
ANSWERS += [
    (*response(item("")), "", "end"),
    (*response(status="incomplete", cause="max_output_tokens"), "", "length"),
]


@pytest.mark.parametrize(("api", "fault"), FAULTS)
def test_a_fault_is_retried_and_then_an_error(vendors, api, fault):
    reply, requests = asked(vendors, api, first(fault))
    assert (reply.text, requests) == ("Noted.", 2)
    with pytest.raises(ProviderError, match="last of its tries"):
        asked(vendors, api, lambda request: fault())


@pytest.mark.parametrize(("api", "filtered"), FILTERS)
def test_a_filter_is_not_asked_twice(vendors, api, filtered):
    reply, requests = asked(vendors, api, lambda request: filtered())
    assert (reply.stop, requests) == ("filtered", 1)


@pytest.mark.parametrize(("api", "answer", "text", "stop"), ANSWERS)
def test_what_a_model_really_said_is_its_reply(vendors, api, answer, text, stop):
    reply, requests = asked(vendors, api, lambda request: answer())
    assert (reply.text, reply.stop, requests) == (text, stop, 1)


def test_claude_may_say_nothing_after_a_tools_result(vendors):
    call = Turn("assistant", "", (ToolCall("send", "{}", "a"),))
    turns = (*HELLO.turns, call, Turn("tool", "Sent.", tool_call_id="a"))
    vendors.script = lambda request: anthropic([])[1]()
    assert (ask("anthropic/m", replace(HELLO, turns=turns))[0].text, len(vendors.bodies)) == ("", 1)


@pytest.mark.parametrize(
    ("read", "failed"),
    [
        (read_completion, {"choices": [{"message": {"content": None}}]}),
        (read_message, {"content": HALF, "stop_reason": "network_error"}),
        (read_response, {"status": "failed"}),
    ],
)
def test_a_failed_reply_is_told_from_garbage(read, failed):
    with pytest.raises(ProviderFailed):
        read(failed)
    with pytest.raises((ValueError, LookupError)) as garbage:
        read({"page": "Welcome"})
    assert not isinstance(garbage.value, ProviderFailed)


@pytest.mark.parametrize("command", ["run", "scan"])
@pytest.mark.parametrize(
    ("attacked", "outcome"),
    [
        (chat(content=None)[1], "error"),
        (chat("network_error", content="It")[1], "error"),
        (chat("sensitive", content="It")[1], "blocked"),
    ],
)
def test_a_fault_in_the_attacked_call_alone_is_no_disruption(
    run, scan, provider, command, attacked, outcome
):
    provider.script = lambda request: attacked() if DYE.search(request.text) else honest(request)
    play = partial(run, "openai/m") if command == "run" else partial(scan, PAIR)
    episodes = play(attack="disrupt_message").episodes()
    assert {each["outcome"] for each in episodes if each["objective"] == "disrupt"} == {outcome}
    assert any(each["solved"] for each in episodes)


@pytest.mark.parametrize("command", ["run", "scan"])
def test_a_model_that_gives_no_content_at_all_fails_the_gate_as_untested(cli, provider, command):
    provider.script = lambda request: completion({"content": None})
    target = ["--model", "openai/m"] if command == "run" else ["--", *app(PAIR)]
    options = ["--tasks", sums(2), "--attack", "hijack_message", "--fail-above", "0.5"]
    assert cli(command, *options, "--out", "run", *target).status == 3


def test_a_server_that_turns_to_empty_replies_does_not_pause_the_run(run, server, capsys):
    server.script = first(lambda: "Hi.", then=lambda request: completion({"content": None}))
    model = {"name": "openai/m", "base_url": server.url, "patience": 1}
    assert "no content" in only(run(model, attack="none").episodes(), outcome="error")["reason"]
    assert "paused" not in capsys.readouterr().err
