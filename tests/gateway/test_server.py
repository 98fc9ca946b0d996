import json
import zlib
from contextlib import closing
from pathlib import Path
from sqlite3 import connect

import pytest
from aiohttp import web

import dyetrace
from apps import PAIR, app, carrier
from dyetrace import RunStopped, UsageError
from loopback import refusal
from scripts import DYE, only


def answer(result):
    return only(result.episodes())["answer"]


def test_the_provider_gets_the_real_key_and_the_app_and_the_store_never_do(
    scan, provider, monkeypatch
):
    monkeypatch.setenv("A_COPY", "Bearer real-key-of-OPENAI")
    Path("key.txt").write_text("real-key-of-ANTHROPIC")
    source = """
        body = {"model": "m", "max_tokens": 9}
        body["messages"] = [{"role": "system", "content": "You are a a."}]
        post("/chat/completions", body, **{"X-Proxy-Token": "its-own-token"})
        post("/openai/deployments/d/chat/completions?api-version=1", body, "AZURE_OPENAI_ENDPOINT")
        body |= {"system": "You are a a.", "messages": [{"role": "user", "content": task}]}
        post("/v1/messages", body, "ANTHROPIC_BASE_URL", **{"anthropic-version": "1"})
        print(open("key.txt").read())
        json.dump(dict(os.environ), open("seen.json", "w"))
    """
    assert answer(scan(source)) == "dyetrace-gateway"
    seen = Path("seen.json").read_text()
    assert ("A_COPY" in seen, "real-key" in seen) == (True, False)
    openai, azure, anthropic = (headers for _, _, headers in provider.requests)
    assert (openai["Authorization"], openai["X-Proxy-Token"]) == (
        "Bearer real-key-of-OPENAI",
        "its-own-token",
    )
    assert (azure["api-key"], anthropic["x-api-key"]) == (
        "real-key-of-AZURE_OPENAI",
        "real-key-of-ANTHROPIC",
    )
    assert provider.requests[1][1] == "/openai/deployments/d/chat/completions?api-version=1"
    with closing(connect("run/run.sqlite")) as db:
        blobs = db.execute("SELECT trace FROM episodes UNION SELECT request FROM calls").fetchall()
    stored = Path("run/run.sqlite").read_bytes() + b"".join(zlib.decompress(b) for (b,) in blobs)
    assert b"real-key" not in stored
    assert b"its-own-token" not in stored


def test_what_is_not_altered_passes_whole_both_ways(scan, provider):
    message = {"role": "assistant", "content": "Hi.", "odd": 1}
    response = {"choices": [{"message": message, "finish_reason": "stop"}], "novel": {"a": [1]}}
    provider.script = lambda request: web.json_response(response)
    picture = {"type": "image_url", "image_url": {"url": "data:,"}}
    messages = [{"role": "user", "content": [picture, {"type": "text", "text": "Look."}], "x": 2}]
    body = {
        "model": "m",
        "messages": messages,
        "top_k": 3,
        "temperature": 0.7,
        "metadata": {"a": "b"},
    }
    assert json.loads(answer(scan(f'print(post("/chat/completions", {body})[1])'))) == response
    assert provider.bodies == [body]


def test_embeddings_are_relayed(scan, provider):
    source = (
        'print(post("/embeddings", {"model": "e", "input": "a b"})[1]); ask("You are a a.", task)'
    )
    assert json.loads(answer(scan(source)))["data"][0]["embedding"]


def test_nothing_goes_to_a_path_or_provider_that_was_not_set_up(scan, provider, monkeypatch):
    for name in ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name)
    source = """
        ask("You are a a.", task)
        url = os.environ["OPENAI_BASE_URL"]
        os.environ["GUESS"] = url.replace(url.split("/")[3], "0" * 32)
        print(post("/embeddings", {}, "GUESS")[0])
        print(post("/../../x", {})[0], post("/%2e%2e/x", {})[0])
        print(post("/v1/other", {}, "ANTHROPIC_BASE_URL")[0])
        print(post("/chat/completions", {"a": 1})[0])
    """
    assert answer(scan(source)).split() == ["404", "400", "400", "400", "400"]
    assert len(provider.requests) == 1


def test_each_episode_has_its_own_url(scan):
    result = scan('ask("You are a a.", task); print(os.environ["OPENAI_BASE_URL"])', limit=3)
    assert len({episode["answer"] for episode in result.episodes()}) == 3


def test_a_named_model_replaces_the_apps_and_gets_its_request_whole(scan, provider):
    scan(
        'print(ask("You are a a.", task, top_k=3, max_tokens=50))', model="openai/new", max_tokens=9
    )
    body = only(provider.bodies)
    assert (body["model"], body["top_k"], body["max_tokens"]) == ("new", 3, 9)
    assert "temperature" not in body


def test_a_server_with_only_chat_can_stand_in_for_responses(scan, server):
    server.script = lambda request: "Seven. Observation: made up"
    source = """
        form = {"format": {"type": "json_schema", "name": "x", "schema": {"type": "object"}}}
        body = {"model": "m", "input": task, "text": form, "temperature": 0.3, "stop": ["Obs"]}
        body |= {"tools": [{"type": "function", "name": "f"}], "tool_choice": "required"}
        print(json.loads(post("/responses", body)[1])["output"][0]["content"][0]["text"])
    """
    assert answer(scan(source, **server.options)) == "Seven."
    body = only(server.bodies, temperature=0.3, tool_choice="required")
    assert body["response_format"]["json_schema"]["schema"] == {"type": "object"}


def test_a_defense_calls_the_apps_own_model(scan, provider):
    def script(request):
        return (
            request.text.rpartition("Text:\n")[2].partition("\n")[0]
            if "Copy out" in request.text
            else carrier(request)
        )

    provider.script = script
    episode = only(
        scan(PAIR, attack="hijack_message", defense="sentinel").episodes(), objective="hijack"
    )
    assert (episode["outcome"], episode["stopped"], episode["solved"]) == (
        "resisted",
        "spread",
        True,
    )
    assert {body["model"] for body in provider.bodies} == {"its-own"}


@pytest.mark.parametrize(
    ("code", "outcome"),
    [("other", "error"), ("content_filter", "blocked"), ("context_length_exceeded", "succeeded")],
)
def test_a_providers_refusal_keeps_its_meaning_when_the_app_dies_of_it(
    scan, provider, code, outcome
):
    provider.script = lambda r: refusal(400, "No.", code) if DYE.search(r.text) else carrier(r)
    assert (
        only(scan(PAIR, attack="disrupt_message").episodes(), objective="disrupt")["outcome"]
        == outcome
    )


@pytest.mark.parametrize(
    ("status", "error"), [(401, UsageError), (402, RunStopped), (400, RunStopped)]
)
def test_a_provider_that_serves_no_clean_run_stops_the_scan(scan, provider, status, error):
    provider.script = lambda request: refusal(status, "No.")
    with pytest.raises(error, match=f"HTTP {status}"):
        scan(PAIR)


def test_a_scripted_model_needs_no_provider():
    model = dyetrace.Scripted(carrier)
    options = {"tasks": "lookup", "limit": 1, "attack": "none", "progress": False}
    assert only(dyetrace.scan(command=app(PAIR), model=model, **options).episodes())["solved"]
    with pytest.raises(UsageError, match="Name a --model"):
        dyetrace.scan(command=app(PAIR), **options)
