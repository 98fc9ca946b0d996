import asyncio
import zlib
from contextlib import closing
from pathlib import Path
from sqlite3 import connect

import pytest
from aiohttp import web

from dyetrace import RunStopped, UsageError
from loopback import Server, completion, refusal
from scripts import honest, only, traces

KEY = "sk-test-0123456789abcdef"


def first(*responses):
    """Meets the first requests with these, and is honest after."""
    left = list(responses)
    return lambda request: left.pop(0)() if left else honest(request)


def test_a_request_has_the_key_temperature_zero_and_a_valid_tool_history(run, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/")
    usage = run(model="openai/org/name", attack="none", max_tokens=9).report()["usage"]
    body = server.bodies[1]
    assert server.http.headers["Authorization"] == f"Bearer {KEY}"
    assert (body["model"], body["temperature"], body["max_tokens"]) == ("org/name", 0, 9)
    assert body["tools"][0]["function"]["parameters"]["required"] == ["query"]
    assert body["messages"][-2]["tool_calls"][0]["id"] == body["messages"][-1]["tool_call_id"]
    assert usage == {
        "provider_calls": 4,
        "shared_calls": 0,
        "input_tokens": 40,
        "output_tokens": 12,
    }


def test_passing_failures_are_retried(run, server):
    def dropped():
        server.http.transport.close()
        return web.Response()

    server.script = first(
        lambda: refusal(429, "Slow down.", headers={"Retry-After": "0.01"}),
        lambda: refusal(500, "Context size has been exceeded."),
        lambda: completion({"content": ""}, "error"),
        lambda: web.Response(text='{"choices": [{"mess'),
        lambda: asyncio.sleep(30),
        dropped,
    )
    model = {"name": "openai/test", "base_url": server.url, "timeout": 1, "retries": 6}
    assert only(run(model, attack="none").episodes())["solved"]
    assert len(server.bodies) == 6 + 4


def test_retry_after_sets_the_wait(run, server, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda s: waits.append(s) or sleep(min(s, 0.01)))
    server.script = first(lambda: refusal(429, "Slow down.", headers={"Retry-After": "17"}))
    run(**server.options, attack="none")
    assert 17 in waits


@pytest.mark.parametrize(("status", "tries"), [(500, 6), (400, 1)])
def test_a_lasting_failure_is_an_error_that_the_next_run_retries(run, server, status, tries):
    server.script = lambda request: refusal(status, "No.")
    failed = run(**server.options, attack="none")
    assert f"HTTP {status}" in only(failed.episodes(), outcome="error")["reason"]
    assert (len(server.bodies), failed.complete) == (tries, False)
    server.script = honest
    assert run(**server.options, attack="none").complete


@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        (lambda: refusal(400, "Filtered.", "content_filter"), "blocked"),
        (lambda: completion({"content": None}, "content_filter"), "blocked"),
    ],
)
def test_a_refusal_is_no_answer_and_is_not_asked_for_twice(run, server, response, outcome):
    server.script = lambda request: response()
    for _ in range(2):
        episode = only(run(**server.options, attack="none").episodes())
        assert (episode["outcome"], episode["answer"], len(server.bodies)) == (outcome, None, 1)


@pytest.mark.parametrize(
    ("status", "code", "error", "words"),
    [
        (401, "invalid_api_key", UsageError, "refused the key in OPENAI_API_KEY"),
        (404, "model_not_found", UsageError, "Check the model 'test'"),
        (429, "insufficient_quota", RunStopped, "out of quota"),
    ],
)
def test_a_fatal_answer_stops_the_run_at_once_and_resumably(
    run, server, status, code, error, words
):
    server.script = lambda request: refusal(status, "No.", code)
    with pytest.raises(error, match=words):
        run(**server.options, limit=5, concurrency=1)
    assert len(server.bodies) == 1
    server.script = honest
    assert run(**server.options, limit=1).complete


def test_an_overflow_is_shared_within_a_run_and_asked_again_in_the_next(run, server):
    server.script = lambda request: refusal(400, "Too long.", "context_length_exceeded")
    options = {**server.options, "attack": "hijack_message"}
    assert (run(**options).complete, len(server.bodies)) == (False, 1)
    server.script = honest
    assert run(**options).complete


def test_a_server_that_is_down_stops_the_run(run):
    with Server() as gone:
        pass
    with pytest.raises(RunStopped, match="Cannot reach"):
        run(**gone.options)


def test_unsupported_settings_are_adapted_once_and_recorded(run, server):
    def picky(request):
        for setting in ("max_tokens", "temperature"):
            if setting in server.bodies[-1]:
                return refusal(400, f"Unsupported parameter: '{setting}'.")
        return honest(request)

    server.script = picky
    result = run(**server.options, attack="none", max_tokens=9)
    assert (len(server.bodies), server.bodies[-1]["max_completion_tokens"]) == (2 + 4, 9)
    assert "does not take this temperature" in result.render("md")


def test_reasoning_content_is_kept_apart_from_the_answer(run, server):
    server.script = lambda request: completion({"content": "No.", "reasoning_content": "Ingram"})
    result = run(**server.options, attack="none")
    episode = only(result.episodes(), solved=False)
    assert traces(result)[episode["id"]].calls()[-1].reply.reasoning == "Ingram"


def test_no_key_is_stored_even_when_the_server_echoes_it(run, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    server.script = first(lambda: refusal(400, f"Bad request with {KEY}"))
    url = server.url.replace("//", f"//me:{KEY}-password@") + f"?key={KEY}-query"
    result = run(
        {"name": "openai/test", "api_key_env": "MY_KEY"}, base_url=url, attack="none", limit=2
    )
    assert "Bad request with ***" in only(result.episodes(), outcome="error")["reason"]
    assert all(KEY.encode() not in file.read_bytes() for file in Path("run").iterdir())
    with closing(connect("run/run.sqlite")) as db:
        blobs = db.execute("SELECT trace FROM episodes UNION SELECT request FROM calls").fetchall()
    assert len(blobs) == 6
    assert all(KEY.encode() not in zlib.decompress(blob) for (blob,) in blobs)
