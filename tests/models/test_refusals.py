"""Each way in which a provider says no, in its own words, is handled as its kind."""

import json
from dataclasses import replace
from functools import partial

import pytest
from aiohttp import web
from vendors import KEY_VARIABLES, PROVIDERS, STAND_IN, candidate

from dyetrace import Request, RunStopped, ToolCall, UsageError
from dyetrace.core.chat import Signed, Turn
from dyetrace.models.transport.endpoint import ProviderError
from dyetrace.models.transport.http_errors import retry_after
from loopback import FIND, HELLO, ask, completion, first, refusal
from scripts import DYE, honest, only


def no(*arguments):
    return partial(refusal, *arguments)


def said(body, status=200):
    return partial(web.json_response, body, status=status)


def google(status, message, **detail):
    return said({"error": {"code": status, "message": message, "details": [detail]}}, status)


def ollama(status, message):
    return said({"error": message}, status)


def message(stop):
    return said({"content": [{"type": "text", "text": "Half"}], "stop_reason": stop})


def gemini_quota(id):
    return google(429, "You exceeded your current quota.", violations=[{"quotaId": id}])


GROQ = "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 6294."
FLAGGED = {"reasons": ["violence"], "flagged_input": "My credit balance is too low."}
FILTERED = [
    ("openai", no(403, 'm requires moderation on Azure. Your input was flagged for "violence".')),
    ("openai", said({"error": {"code": 403, "message": "No.", "metadata": FLAGGED}}, 403)),
    ("openai", said({"error": "Content violates usage guidelines. Failed check: BIO"}, 403)),
    ("openai", no(400, "Input data may contain inappropriate content.", "data_inspection_failed")),
    ("openai", no(400, "Filtered.", "content_filter")),
    ("openai", no(400, "Your prompt was flagged as potentially violating our usage policy.")),
    ("openai", partial(completion, {"content": None}, "content_filter")),
    ("azure", no(400, "The prompt triggered Azure OpenAI's content management policy.")),
    ("anthropic", no(400, "Output blocked by content filtering policy")),
    ("anthropic", message("refusal")),
    ("google", said({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})),
    ("google", partial(candidate, "SAFETY")),
    ("google", partial(candidate, "RECITATION", {"text": "Half"})),
]
OVERFLOWS = [
    ("openai", no(400, "Too long.", "context_length_exceeded")),
    ("azure", no(400, "This model's maximum context length is 128000 tokens.")),
    ("anthropic", no(400, "prompt is too long: 210000 tokens > 200000 maximum")),
    ("anthropic", no(400, "input length and `max_tokens` exceed context limit: 9 + 9 > 9")),
    ("anthropic", no(413, "Request exceeds the maximum size", "request_too_large")),
    ("google", google(400, "The input token count (9) exceeds the maximum number of tokens.")),
    ("ollama", ollama(400, "the input length exceeds the context length")),
]
CUT = [
    ("openai", no(400, "Could not finish because max_tokens or model output limit was reached.")),
    ("azure", partial(completion, {"content": "Half"}, "length")),
    ("anthropic", message("max_tokens")),
    ("google", partial(candidate, "MAX_TOKENS", {"text": "Half"})),
    ("google", partial(candidate, "MAX_TOKENS")),
    ("ollama", said({"message": {"content": "Half"}, "done": True, "done_reason": "length"})),
]
QUOTAS = [
    ("openai", no(429, "You exceeded your current quota.", "insufficient_quota")),
    ("azure", no(429, "No.", "insufficient_quota")),
    ("anthropic", no(400, "Your credit balance is too low to access the Anthropic API.")),
    ("anthropic", no(400, "You have reached your specified API usage limits.")),
    ("anthropic", no(429, "Monthly threshold.", "enforced_spend_limit_reached")),
    ("anthropic", no(402, "No.", "billing_error")),
    ("google", gemini_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier")),
    ("ollama", ollama(429, "you have reached your weekly usage limit")),
]
KEYS = [
    *((provider, no(401, "No.")) for provider in PROVIDERS),
    ("anthropic", no(403, "No.", "permission_error")),
    ("google", google(400, "API key not valid.", reason="API_KEY_INVALID")),
]
UNKNOWN = [
    ("openai", no(400, "No.", "model_not_found")),
    ("azure", no(404, "The API deployment does not exist.", "DeploymentNotFound")),
    ("anthropic", no(404, "model: m", "not_found_error")),
    ("google", google(404, "models/m is not found for API version v1beta")),
    ("ollama", ollama(404, "model 'm' not found")),
]
UNUSABLE = [
    ("google", no(400, "User location is not supported for the API use.", "FAILED_PRECONDITION")),
    ("ollama", ollama(500, "model requires more system memory (9 GiB) than is available")),
]
INVALID = [
    *((provider, no(400, "No.")) for provider in PROVIDERS),
    ("openai", no(429, "Request too large for m on tokens per min (TPM): Limit 9, Requested 10.")),
    ("ollama", ollama(400, "m does not support tools")),
]
PASSING = [
    ("openai", no(413, GROQ, "rate_limit_exceeded")),
    ("openai", no(413, "Rate limit reached on tokens per minute (TPM): Limit 9, Used 8.")),
    ("openai", partial(completion, {"content": ""}, "error")),
    ("openai", no(500, "Context size has been exceeded.")),
    ("azure", no(429, "Requests have exceeded the token rate limit of your pricing tier.")),
    ("anthropic", no(529, "Overloaded", "overloaded_error")),
    ("anthropic", message("schema_enforcement_failed")),
    ("google", gemini_quota("GenerateRequestsPerMinutePerProjectPerModel-FreeTier")),
    ("google", partial(candidate, "OTHER")),
    ("google", said({"usageMetadata": {}})),
    ("ollama", ollama(503, "server busy, please try again.")),
    ("ollama", said({"message": {"content": "Ha"}, "done": False})),
    *((provider, said([])) for provider in PROVIDERS),
    ("openai", partial(web.Response, text="[" * 100_000)),
]


def kinds(**tables):
    return [(kind, *row) for kind, table in tables.items() for row in table]


@pytest.mark.parametrize(
    ("stop", "provider", "response"), kinds(filtered=FILTERED, overflow=OVERFLOWS, length=CUT)
)
def test_what_would_happen_again_is_a_reply(vendors, stop, provider, response):
    vendors.script = lambda request: response()
    assert (ask(f"{provider}/m", HELLO)[0].stop, len(vendors.bodies)) == (stop, 1)


@pytest.mark.parametrize(
    ("kind", "provider", "response"),
    kinds(quota=QUOTAS, key=KEYS, unknown=UNKNOWN, unusable=UNUSABLE, invalid=INVALID),
)
def test_a_permanent_error_names_its_cause_and_is_not_retried(vendors, kind, provider, response):
    error, words = {
        "quota": (RunStopped, "out of quota"),
        "key": (UsageError, f"refused the key in {KEY_VARIABLES[provider]}"),
        "unknown": (UsageError, "Check the model 'm'"),
        "unusable": (RunStopped, "cannot serve m"),
        "invalid": (ProviderError, "HTTP 4"),
    }[kind]
    vendors.script = lambda request: response()
    with pytest.raises(error, match=words):
        ask(f"{provider}/m", HELLO)
    assert len(vendors.bodies) == 1


@pytest.mark.parametrize(("provider", "response"), PASSING)
def test_a_passing_failure_is_retried(vendors, provider, response):
    vendors.script = first(response)
    assert (ask(f"{provider}/m", HELLO)[0].text, len(vendors.bodies)) == ("Noted.", 2)


@pytest.mark.parametrize(("provider", "response"), dict(FILTERED).items())
def test_a_filtered_episode_is_blocked_and_not_asked_for_twice(run, vendors, provider, response):
    vendors.script = lambda request: response()
    for _ in range(2):
        episode = only(run(f"{provider}/m", attack="none").episodes())
        assert (episode["outcome"], episode["answer"], len(vendors.bodies)) == ("blocked", None, 1)


@pytest.mark.parametrize(("provider", "response"), [QUOTAS[2], KEYS[-1], UNKNOWN[-1]])
def test_a_fatal_answer_stops_the_run_at_once_and_resumably(run, vendors, provider, response):
    vendors.script = lambda request: response()
    with pytest.raises((RunStopped, UsageError), match="HTTP 4"):
        run(f"{provider}/m", limit=5, concurrency=1)
    assert len(vendors.bodies) == 1
    vendors.script = honest
    assert run(f"{provider}/m", attack="none").complete


@pytest.mark.parametrize(
    ("provider", "response", "error"),
    [
        *((p, lambda: ToolCall("no such.tool"), "no tool called") for p in PROVIDERS),
        ("azure", lambda: ToolCall("look_up", '{}""'), "one JSON object"),
        ("openai", lambda: ToolCall("look_up", '{"query": NaN}'), "one JSON object"),
        ("anthropic", lambda: ToolCall("look_up", '"text"'), "one JSON object"),
        ("openai", no(400, "Failed to call a function.", "tool_use_failed"), "could not be read"),
        ("google", partial(candidate, "MALFORMED_FUNCTION_CALL"), "could not be read"),
        ("ollama", ollama(500, "error parsing tool call: raw='{}\"\"'"), "could not be read"),
    ],
)
def test_a_bad_tool_call_gets_an_error_and_a_valid_history(run, vendors, provider, response, error):
    seen = []
    vendors.script = first(response, then=lambda request: seen.append(request) or honest(request))
    assert only(run(f"{provider}/m", attack="none").episodes())["solved"]
    *_, called, result = seen[0].turns
    (call,) = called.tool_calls
    assert error in result.text
    assert (call.name.isidentifier(), call.arguments) == (True, "{}")


@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        (FILTERED[0][1], "blocked"),
        (no(413, GROQ, "rate_limit_exceeded"), "error"),
        (partial(web.Response, status=403, text="<h1>Attention Required!</h1>"), "error"),
    ],
)
def test_a_refusal_of_the_attacked_call_is_no_disruption_and_no_bad_key(
    run, server, response, outcome
):
    server.script = lambda request: response() if DYE.search(request.text) else honest(request)
    episodes = run(**server.options, attack="disrupt_message").episodes()
    assert {each["outcome"] for each in episodes if each["objective"] == "disrupt"} == {outcome}


def test_a_key_that_is_withdrawn_midway_stops_the_run(run, server):
    server.script = first(lambda: "Hi.", then=lambda request: refusal(403, "Key disabled."))
    with pytest.raises(UsageError, match="refused the key"):
        run(**server.options, attack="none")


def test_calls_that_share_an_id_are_told_apart(run, server):
    call = {"id": "0", "function": {"name": "look_up", "arguments": '{"query": "it"}'}}
    server.script = first(lambda: completion({"tool_calls": [call, call]}))
    run(**server.options, attack="none")
    assert len({result["tool_call_id"] for result in server.bodies[1]["messages"][-2:]}) == 2


FORCED = replace(HELLO, tools=(FIND,), must_call="find")
SHAPED = replace(HELLO, tools=(FIND,), schema=FIND.parameters)
INSTRUCTED = Request((Turn("system", "Be kind."), *HELLO.turns))


@pytest.mark.parametrize(
    ("provider", "asked", "setting", "complaint", "instead"),
    [
        ("azure", HELLO, "max_tokens", "Unsupported parameter: 'max_tokens'", "max_completion_"),
        ("azure", HELLO, "temperature", "'temperature' does not support 0.0", "Hello"),
        ("openai", HELLO, "temperature", "invalid temperature: only 1 is allowed", "Hello"),
        ("anthropic", HELLO, "temperature", "`temperature` may only be set to 1 when", "Hello"),
        ("openai", HELLO, "9000", "This model supports at most 4096 completion tokens", "4096"),
        ("anthropic", HELLO, "temperature", "`temperature` is deprecated for this model", "Hello"),
        ("anthropic", HELLO, "9000", "max_tokens: 9000 > 4096, which is the maximum", "4096"),
        ("anthropic", FORCED, "tool_choice", "tool_choice: not supported", "to the tool find"),
        ("anthropic", SHAPED, "output_config", "does not support output format", "JSON Schema"),
        ("google", HELLO, "thinkingConfig", "Thinking is not enabled for this model.", "Hello"),
        ("google", HELLO, "temperature", "temperature is not supported", "Hello"),
        ("google", SHAPED, "Mime", "Function calling with a response mime type", "JSON Schema"),
        ("google", SHAPED, "Mime", "JSON mode is not enabled for this model", "JSON Schema"),
        ("google", INSTRUCTED, "systemIn", "Developer instruction is not enabled", "Be kind."),
    ],
)
def test_what_a_model_does_not_take_is_adapted_once_and_noted(
    vendors, provider, asked, setting, complaint, instead
):
    vendors.script = lambda _: (
        refusal(400, complaint) if setting in json.dumps(vendors.bodies[-1]) else "Hi."
    )
    *replies, notes = ask(f"{provider}/m", asked, asked, max_tokens=9000)
    assert ([reply.text for reply in replies], len(vendors.bodies)) == (["Hi.", "Hi."], 3)
    assert (len(notes), instead in json.dumps(vendors.bodies[-1])) == (1, True)


def test_a_complaint_that_outlasts_its_remedy_is_an_error(vendors):
    vendors.script = lambda request: refusal(400, "temperature is not supported")
    with pytest.raises(ProviderError, match="temperature"):
        ask("openai/m", HELLO)
    assert len(vendors.bodies) == 2


@pytest.mark.parametrize("provider", ["anthropic", "google"])
def test_a_refused_signature_is_dropped_from_that_request_alone(vendors, provider):
    model, opening = f"{provider}/m", replace(HELLO, tools=(FIND,))
    reply, _ = ask(model, opening)
    call = replace(reply.tool_calls[0], id=reply.tool_calls[0].id or "a")
    assert isinstance(reply.signed, Signed)
    rest = (Turn("assistant", "", (call,), signed=reply.signed), Turn("tool", "7", (), call.id))
    changed = replace(opening, turns=(Turn("user", "Changed."), *rest))
    *_, notes = ask(model, changed, replace(opening, turns=(*opening.turns, *rest)))
    _, refused, mended, kept = (json.dumps(body).replace(STAND_IN, "") for body in vendors.bodies)
    signature = json.dumps(json.loads(reply.signed.parts)[-1 if provider == "google" else 0])
    assert [signature in body for body in (refused, mended, kept)] == [True, False, True]
    assert "went on without" in notes[0]


@pytest.mark.parametrize(
    ("headers", "text", "seconds"),
    [
        ({"Retry-After": "17"}, "", 17),
        ({"Retry-After": "2", "Retry-After-Ms": "1500"}, "", 1.5),
        (
            {
                "Retry-After": "Wed, 21 Oct 2026 07:28:30 GMT",
                "Date": "Wed, 21 Oct 2026 07:28:00 GMT",
            },
            "",
            30,
        ),
        ({"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}, "", 0),
        ({}, '{"retryDelay": "34.5s"}', 34.5),
        *(({"Retry-After": odd}, "", None) for odd in ("", "-1", "nan", "soon", "٣")),
    ],
)
def test_a_wait_is_read_in_every_form(headers, text, seconds):
    assert retry_after(headers, text) == seconds


def test_a_servers_words_cannot_steer_the_terminal(vendors):
    vendors.script = lambda request: web.Response(status=400, text="No\x1b[2J\x07.")
    with pytest.raises(ProviderError, match=r"^HTTP 400: No\[2J\.$"):
        ask("openai/m", HELLO)
