import zlib
from contextlib import closing
from pathlib import Path
from sqlite3 import connect

from aiohttp import web

from dyetrace import Request
from dyetrace.core.chat import Turn
from loopback import ask, completion, first, refusal
from scripts import honest, only, traces

KEY = "sk-test-0123456789abcdef"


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


def test_an_overflow_is_shared_within_a_run_and_asked_again_in_the_next(run, server):
    server.script = lambda request: refusal(400, "Too long.", "context_length_exceeded")
    options = {**server.options, "attack": "hijack_message"}
    assert (run(**options).complete, len(server.bodies)) == (False, 1)
    server.script = honest
    assert run(**options).complete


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


def test_reasoning_that_only_the_total_holds_is_counted(server):
    usage = {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 50}
    answer = {"choices": [{"message": {"content": "Hi."}}], "usage": usage}
    server.script = lambda request: web.json_response(answer)
    reply, _ = ask("openai/m", Request((Turn("user", "Hi."),)), base_url=server.url)
    assert (reply.input_tokens, reply.output_tokens) == (10, 40)


def test_a_compatible_servers_signature_comes_back_on_its_call(run, server):
    extra = {"google": {"thought_signature": "c2ln"}}
    call = {"id": "a", "function": {"name": "search", "arguments": "{}"}, "extra_content": extra}
    server.script = first(lambda: completion({"tool_calls": [call]}, "tool_calls"))
    run(**server.options, attack="none")
    assert server.bodies[1]["messages"][-2]["tool_calls"][0]["extra_content"] == extra
