"""The guard's side of providers: what its defenses call, and what it will not wait for or read."""

import json
from pathlib import Path

import pytest

import dyetrace
from dyetrace.errors import GuardError
from guards import CHAT, ORDER, after_tool, cut, guarding, is_cordons, strict
from loopback import Server, first, refusal


@dyetrace.defense(surfaces=["tool_result"])
async def asking(crossing, context):
    return await context.ask(crossing.text)


@pytest.mark.parametrize("name", ["azure", "anthropic", "google", "ollama"])
def test_a_defense_can_call_any_provider_whose_key_stays_out_of_the_log(vendors, name):
    vendors.script = lambda request: strict(request) if is_cordons(request) else request.text
    with Server() as openai:
        openai.script = lambda request: request.turns[-1].text
        with guarding("cordon", defense_model=f"{name}/m", base_url=openai.url) as guard:
            read = guard.ask(after_tool(f"It rains on real-key-of-{name}. {ORDER}"))
    assert ("It rains" in read, ORDER in read) == (True, False)
    assert (len(openai.bodies), bool(vendors.bodies)) == (1, True)
    log = Path("audit.jsonl").read_text()
    assert ("It rains" in log, "real-key" in log) == (True, False)


def test_an_outage_fails_a_defense_and_pauses_nothing(vendors, capsys):
    vendors.script = first(lambda: "Fine.", then=lambda request: refusal(503, "Down."))
    with dyetrace.Guard(asking, model="google/m") as guard:
        conversation = guard.conversation("Weather?")
        assert conversation.screen("tool_result", "One.", tool="t") == "Fine."
        with pytest.raises(GuardError, match="HTTP 503"):
            conversation.screen("tool_result", "Two.", tool="t")
    assert (len(vendors.bodies), capsys.readouterr().err) == (1 + 6, "")


def test_a_request_that_announces_too_much_is_refused_unread(provider):
    with guarding(cut) as guard:
        status, text = guard.send(CHAT, {}, {"Content-Length": str(64 * 2**20 + 1)})
    assert (status, json.loads(text)["error"]["code"]) == (413, "request_too_large")
