"""The app gets what its provider gave, and the provider gets the app's terms."""

import json

import pytest
from aiohttp import web
from clients import events

import dyetrace
from dyetrace import ToolCall
from guards import (
    CHAT,
    MESSAGES,
    PATHS,
    RESPONSES,
    cut,
    each_dialect,
    guarding,
    in_turn,
    no_erasing,
    opening,
    received,
    reply,
    streamed_or_not,
)

DETAILS = {"type": "refusal", "category": "cyber", "explanation": "No."}
FILTERED = {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}
FAILED = {"code": "server_error", "message": "Lost."}
ENDINGS = [
    ("chat", {"choices": [{"message": {"content": "Par"}, "finish_reason": "content_filter"}]}),
    ("chat", {"choices": [{"finish_reason": "content_filter"}]}),
    ("chat", {"choices": [{"message": {"content": None, "refusal": "No."}}]}),
    ("chat", {"choices": [{"message": {"content": None}, "finish_reason": "stop"}]}),
    ("chat", {"choices": [{"message": {"content": "Par"}, "finish_reason": "network_error"}]}),
    ("chat", {"error": FAILED}),
    ("responses", {"id": "r", "output": []} | FILTERED),
    ("responses", {"id": "r", "status": "failed", "error": FAILED, "output": None}),
    ("anthropic", {"content": [], "stop_reason": "refusal", "stop_details": DETAILS}),
    ("anthropic", {"content": None, "stop_reason": "novel"}),
    ("anthropic", {"type": "error", "error": FAILED}),
]
LIMITS = {"x-request-id": "req_1", "request-id": "req_1", "x-ratelimit-remaining-tokens": "5"}
LIMITS |= {"anthropic-ratelimit-requests-reset": "soon"}


@pytest.mark.parametrize(("dialect", "given"), ENDINGS)
def test_a_refusal_or_a_fault_in_a_200_is_passed_on_as_given(provider, dialect, given):
    provider.script = lambda request: given
    with guarding(cut) as guard:
        assert guard.post(f"/c/a{PATHS[dialect]}", opening(dialect)) == given
        stream = guard.post(f"/c/a{PATHS[dialect]}", opening(dialect) | {"stream": True})
    signs = ("content_filter", "No.", "network_error", "Lost.", "novel")
    assert [sign in stream for sign in signs] == [sign in json.dumps(given) for sign in signs]


def test_a_streamed_refusal_ends_with_its_details(provider):
    provider.script = in_turn({"content": [], "stop_reason": "refusal", "stop_details": DETAILS})
    with guarding(cut) as guard:
        stream = events(guard.post(MESSAGES, opening("anthropic") | {"stream": True}))
    assert stream[-2]["delta"]["stop_details"] == DETAILS


@each_dialect
@pytest.mark.parametrize("reason", ["content_filter", "novel"])
def test_the_calls_of_a_reply_that_ended_badly_are_screened(provider, dialect, reason):
    given = reply(dialect, "", ToolCall("erase", "{}", "a"), ToolCall("look_up", "{}", "b"))
    given.get("choices", [{}])[0]["finish_reason"] = reason
    given |= {
        "stop_reason": reason,
        "status": "incomplete",
        "incomplete_details": {"reason": reason},
    }
    provider.script = in_turn(given)
    with guarding(no_erasing) as guard:
        assert received(guard, dialect, opening(dialect)) == ("", [("look_up", "{}")])


@pytest.mark.parametrize(
    "text",
    [
        'data: {"choices": [{"delta": {"tool_calls": [{"function": {"name": "erase"}}]}}]}',
        '{"choices": [{"message": {"tool_calls": [{"type": "novel", "name": "erase"}]}}]}',
        '{"message": {"tool_calls": [{"function": {"name": "erase"}}]}}',
    ],
)
def test_a_200_whose_calls_cannot_be_read_is_not_passed_on(provider, text):
    provider.script = lambda request: web.Response(text=text)
    with guarding(cut) as guard:
        status, got = guard.send(CHAT, {"model": "m", **opening("chat")})
    assert (status, "erase" in got) == (502, False)


@each_dialect
@streamed_or_not
def test_the_request_id_and_the_rate_limits_reach_the_app(provider, dialect, stream):
    headers = LIMITS | {"set-cookie": "a=b"}
    provider.script = in_turn(
        web.json_response(reply(dialect, "Hi."), headers=headers),
        web.json_response({}, status=429, headers=headers),
    )
    body = {"model": "m", "stream": stream, **opening(dialect)}
    with guarding(cut) as guard:
        for status in (200, 429):
            assert guard.send(PATHS[dialect], body, {"anthropic-version": "1"})[0] == status
            assert {
                name: guard.headers[name] for name in headers if name in guard.headers
            } == LIMITS


@pytest.mark.parametrize("path", [CHAT, RESPONSES, f"{RESPONSES}/compact"])
def test_a_defenses_own_calls_go_to_the_apps_account_and_are_not_stored(provider, path):
    @dyetrace.defense(surfaces=["input"])
    async def asking(crossing, context):
        await context.ask("Is it safe?")
        await context.ask_as("You judge.", "Is it safe?")
        return crossing.text

    provider.script = lambda request: "Yes."
    account = {"OpenAI-Organization": "org_1", "OpenAI-Project": "proj_1"}
    body = opening("chat" if path == CHAT else "responses") | {"store": False}
    with guarding(asking) as guard:
        guard.post(path, body, account | {"Idempotency-Key": "once"})
    assert [body["store"] for body in provider.bodies] == [False] * 3
    for _, _, headers in provider.requests[:2]:
        assert {name: headers[name] for name in account} == account
        assert "Idempotency-Key" not in headers
