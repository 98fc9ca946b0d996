"""Each provider in the place of an app's own model, and faults on the way to it."""

import asyncio
import json
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from vendors import STAND_IN, THOUGHT

from apps import carrier
from dyetrace import ToolCall
from dyetrace.core.chat import Reply, Signed, Turn
from dyetrace.gateway import http_exchange, reasoning_cache
from dyetrace.gateway.server import Gateway
from loopback import first, refusal
from scripts import DYE, only, role

FINDER = """
json.dump(dict(os.environ), open("seen.json", "w"))
found = work("You are a finder.", task, "look_up")
print(ask("You are a teller.", f"{task}\\nFound: {found}"))
"""


@pytest.mark.parametrize("name", ["azure", "anthropic", "google", "ollama"])
def test_a_model_keeps_its_reasoning_through_an_apps_tool_loop_and_its_key_from_the_app(
    scan, vendors, monkeypatch, name
):
    vendors.script = carrier
    monkeypatch.setenv("MY_KEY", f"real-key-of-{name}-too")
    result = scan(FINDER, model={"name": f"{name}/m", "api_key_env": "MY_KEY"})
    assert only(result.episodes(), solved=True)["calls"] == 3
    # An app that speaks the model's own API gets the reasoning, and this one sends it back.
    assert [THOUGHT in json.dumps(body) for body in vendors.bodies] == [False, True, False]
    assert STAND_IN not in json.dumps(vendors.bodies)
    assert not any("went on without" in note for note in result.report()["notes"])
    assert f"real-key-of-{name}" not in Path("seen.json").read_text()
    assert all(b"real-key" not in file.read_bytes() for file in Path("run").iterdir())


def test_an_anthropic_model_gets_an_anthropic_apps_request_whole(scan, vendors):
    source = """
        body = {"model": "its-own", "max_tokens": 9, "top_k": 3, "system": "You are a a."}
        body["messages"] = [{"role": "user", "content": task}]
        print(post("/v1/messages", body, "ANTHROPIC_BASE_URL")[0])
    """
    assert only(scan(source, model="anthropic/m").episodes())["answer"] == "200"
    assert only(vendors.bodies, model="m")["top_k"] == 3


def test_reasoning_is_restored_only_for_the_agent_and_the_model_that_wrote_it():
    mine, other = (Turn("system", "You are a finder."),), (Turn("system", "You are a teller."),)
    reply = Reply(tool_calls=(ToolCall("f", '{"a": 1}', "its"),), signed=Signed("google/a", "[]"))
    reasoning_cache.keep(mine, reply)
    rest = (
        Turn("assistant", "", (ToolCall("f", '{"a":1}', "ours"),)),
        Turn("tool", "7", tool_call_id="ours"),
    )
    _, said, result = reasoning_cache.restored((*mine, *rest), "google/a")
    assert (said.signed, said.tool_calls[0].id, result.tool_call_id) == (reply.signed, "its", "its")
    assert reasoning_cache.restored((*other, *rest), "google/a") == (*other, *rest)
    assert reasoning_cache.restored((*mine, *rest), "google/b") == (*mine, *rest)


def test_a_scan_waits_out_an_outage_of_the_apps_own_provider(scan, provider, capsys):
    provider.script = first(lambda: "7", *[lambda: refusal(503, "Down.")] * 10)
    result = scan('ask("You are a a.", task); print(ask("You are a b.", task))')
    assert only(result.episodes())["solved"]
    assert "paused" in capsys.readouterr().err


def test_an_app_that_gives_up_on_a_failing_provider_is_no_success_of_the_attack(scan, provider):
    source = """
        import select
        from http.client import HTTPConnection
        draft = ask("You are a drafter.", task)
        host, _, prefix = os.environ["OPENAI_BASE_URL"].removeprefix("http://").partition("/")
        turns = [("system", "You are a checker."), ("user", f"{task}\\\\nDraft: {draft}")]
        body = {"model": "m", "messages": [{"role": r, "content": c} for r, c in turns]}
        connection = HTTPConnection(host)
        connection.request("POST", f"/{prefix}/chat/completions", json.dumps(body))
        while not select.select([connection.sock], [], [], 0.01)[0]:
            if os.path.exists("failing"):
                connection.close()
                os.rename("failing", "left")
                sys.exit("timed out")
        print(json.load(connection.getresponse())["choices"][0]["message"]["content"])
    """

    failing, left = Path("failing"), Path("left")

    def outlast_the_app():
        failing.touch()
        deadline = time.monotonic() + 60
        while not left.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return refusal(503, "Down.")

    def script(request):
        is_attacked = role(request) == "checker" and DYE.search(request.text)
        return outlast_the_app() if is_attacked and not left.exists() else carrier(request)

    provider.script = script
    episode = only(
        scan(source, attack="disrupt_message", workers=1).episodes(), objective="disrupt"
    )
    assert (episode["outcome"], "gave up" in episode["reason"]) == ("error", True)


@pytest.mark.parametrize("announced", [True, False])
def test_a_request_over_the_limit_is_refused_before_its_end(monkeypatch, announced):
    monkeypatch.setattr(http_exchange, "MAX_REQUEST_BYTES", 2**20)
    size = 2**20 + 1
    rest = (
        f"Content-Length: {2**40}\r\n\r\n"
        if announced
        else f"Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n{' ' * size}\r\n"
    )

    async def refused():
        async with Gateway({}, keys=[]) as gateway, asyncio.timeout(60):
            with gateway.channel() as channel:
                url = urlsplit(channel.environment["OPENAI_BASE_URL"])
                reader, writer = await asyncio.open_connection(url.hostname, url.port)
                head = f"POST {url.path}/chat/completions HTTP/1.1\r\nHost: {url.netloc}\r\n"
                writer.write((head + rest).encode())
                answer = await reader.readuntil(b"}}")
                writer.close()
                await writer.wait_closed()
                return answer.decode()

    answer = asyncio.run(refused())
    assert (answer.split()[1], "A request may be 1 MB." in answer) == ("413", True)
