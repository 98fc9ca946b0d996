"""Servers that fail now and then, push back, or go down."""

import asyncio
import gzip
import random
import signal
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from aiohttp import web
from vendors import PROVIDERS

from dyetrace import RunStopped
from dyetrace.core.chat import Settings
from dyetrace.models.open_model import open_model
from dyetrace.models.options import ModelOptions
from dyetrace.models.transport import endpoint
from dyetrace.models.transport.adaptive_concurrency import AdaptiveConcurrency
from loopback import HELLO, Server, ask, first, refusal
from scripts import honest, obedient, only, sums, where

VERDICT = ("id", "outcome", "solved", "answer", "reached", "calls", "control")


def verdicts(result):
    return sorted([episode[key] for key in VERDICT] for episode in result.episodes())


def faults(server):
    return {
        "limited": lambda: refusal(429, "Slow down.", headers={"retry-after-ms": "2"}),
        "failed": lambda: refusal(503, "Try again."),
        "dropped": server.drop,
        "cut off": lambda: web.Response(text='{"choices": [{"mess'),
        "stalled": lambda: asyncio.sleep(30),
    }


def is_probe(request):
    return request.text == "Say OK."


@asynccontextmanager
async def opened(server, **options):
    model = open_model(ModelOptions("openai/m", server.url, **options))
    try:
        yield lambda: model.complete(HELLO, Settings())
    finally:
        await model.close()


@pytest.mark.parametrize("provider", PROVIDERS)
def test_with_30_percent_of_calls_failing_the_verdicts_are_those_of_a_sound_run(
    run, vendors, provider
):
    draws, seen, kinds = random.Random(provider), Counter(), faults(vendors)

    def flaky(request):
        if draws.random() >= 0.3:
            return obedient(request)
        seen[kind := list(kinds)[seen.total() % len(kinds)]] += 1
        return kinds[kind]()

    options = {"attack": ["hijack_message", "misuse_tool_result", "exfiltrate_input"]}
    vendors.script = obedient
    sound = run(f"{provider}/m", **options, out="sound")
    vendors.script = flaky
    shaken = run({"name": f"{provider}/m", "timeout": 0.3}, **options)
    assert verdicts(shaken) == verdicts(sound)
    assert shaken.report()["usage"] == sound.report()["usage"]
    assert (set(seen), bool(where(sound.episodes(), outcome="succeeded"))) == (set(kinds), True)


def test_a_whole_series_of_bad_luck_loses_no_call(server):
    unlucky = iter([False, *[True] * 10])
    server.script = lambda r: refusal(500, "No.") if not is_probe(r) and next(unlucky, 0) else "Hi."
    assert ask("openai/m", HELLO, HELLO, base_url=server.url)[1].text == "Hi."


@pytest.mark.parametrize(("status", "tries"), [(500, 11), (400, 1)])
def test_a_request_that_alone_keeps_failing_is_an_error_that_the_next_run_retries(
    run, server, capsys, status, tries
):
    failed = []

    def script(request):
        is_poison = "What is 1 plus" in request.text
        return failed.append(1) or refusal(status, "No.") if is_poison else honest(request)

    server.script = script
    options = {**server.options, "tasks": sums(2), "attack": "none", "limit": 2}
    assert f"HTTP {status}" in only(run(**options).episodes(), outcome="error")["reason"]
    assert (len(failed), capsys.readouterr().err) == (tries, "")
    server.script = honest
    assert run(**options).complete


def test_a_server_that_never_worked_gives_errors_and_soon_stops_the_run(run, server, monkeypatch):
    monkeypatch.setattr(endpoint, "MOST_LOST_IN_A_ROW", 3)
    server.script = lambda request: refusal(500, "No.")
    only(run(**server.options, attack="none").episodes(), outcome="error")
    assert len(server.bodies) == 6
    with pytest.raises(RunStopped, match="takes no calls: HTTP 500"):
        run(**server.options, attack="none", limit=9)


def test_a_server_that_is_down_from_the_start_stops_the_run(run):
    with Server() as gone:
        pass
    with pytest.raises(RunStopped, match="Cannot reach"):
        run(**gone.options)


@pytest.mark.parametrize(
    ("provider", "kind", "concurrency"),
    [
        ("openai", "failed", 1),
        ("azure", "cut off", 4),
        ("anthropic", "failed", 4),
        ("google", "dropped", 4),
        ("ollama", "dropped", 1),
    ],
)
def test_an_outage_pauses_the_run_and_costs_no_episode(
    run, vendors, capsys, provider, kind, concurrency
):
    probes = []

    def script(request):
        probes.extend([request] * is_probe(request))
        is_down = len(vendors.bodies) > 6 and len(probes) < 6
        return faults(vendors)[kind]() if is_down else honest(request)

    vendors.script = script
    result = run(f"{provider}/m", attack="none", limit=5, concurrency=concurrency)
    assert [episode["solved"] for episode in result.episodes()] == [True] * 5
    paused, resumed = capsys.readouterr().err.splitlines()
    assert ("paused, for up to 30 min" in paused, "answers again" in resumed) == (True, True)
    assert len(probes) == 6


@pytest.mark.parametrize("kind", ["failed", "limited"])
def test_an_outage_that_outlasts_the_limit_stops_the_run_resumably(run, server, cli, kind):
    server.script = lambda r: honest(r) if len(server.bodies) <= 8 else faults(server)[kind]()
    model = {"name": "openai/test", "base_url": server.url, "patience": 0.1}
    with pytest.raises(RunStopped, match=r"no calls for over 0\.1 s"):
        run(model, attack="none", limit=4, concurrency=1)
    assert '"error"' not in cli("episodes", "run").out
    server.script, server.bodies = honest, []
    assert run(model, attack="none", limit=4).complete
    assert len(server.bodies) == 4 * 4 - 8


def test_a_request_that_always_brings_the_server_down_is_given_up(server, capsys):
    down_for = 0

    def script(request):
        nonlocal down_for
        if len(server.bodies) > 1:
            down_for = down_for - 1 if is_probe(request) else 4
        return refusal(502, "Down.") if down_for else "Hi."

    server.script = script
    with pytest.raises(endpoint.ProviderError, match="HTTP 502"):
        ask("openai/m", HELLO, HELLO, base_url=server.url, retries=0)
    assert capsys.readouterr().err.count("paused") == 4


def test_rate_limits_use_up_no_tries(server):
    server.script = first(lambda: "Hi.", *[faults(server)["limited"]] * 20)
    assert ask("openai/m", HELLO, HELLO, base_url=server.url, retries=1)[1].text == "Noted."


def test_retry_after_sets_the_wait_and_a_long_one_is_announced(server, monkeypatch, capsys):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    server.script = first(lambda: refusal(429, "Slow down.", headers={"Retry-After": "170"}))
    ask("openai/m", HELLO, base_url=server.url)
    assert (170 in waits, "paused" in capsys.readouterr().err) == (True, True)


def test_a_wait_beyond_the_limit_stops_the_run_at_once(server):
    server.script = lambda request: refusal(429, "Tomorrow.", headers={"Retry-After": "86400"})
    with pytest.raises(RunStopped, match="a wait of 86400 s"):
        ask("openai/m", HELLO, base_url=server.url)


@pytest.mark.parametrize("status", [429, 503])
def test_every_wait_can_be_cancelled(server, monkeypatch, capsys, status):
    monkeypatch.setattr("dyetrace.models.transport.outage.FIRST_WAIT", 600)
    monkeypatch.setattr("dyetrace.models.transport.outage.PROBES_BEFORE_PAUSE", 1)
    headers = {"Retry-After": "600"} if status == 429 else {}
    server.script = first(lambda: "Hi.", then=lambda _: refusal(status, "No.", headers=headers))

    async def interrupted():
        async with opened(server) as call, asyncio.timeout(60):
            await call()
            calls = [asyncio.create_task(call()) for _ in range(4)]
            while "paused" not in capsys.readouterr().err:  # noqa: ASYNC110
                await asyncio.sleep(0.005)
            for each in calls:
                each.cancel()
            await asyncio.wait(calls)
            return [each.cancelled() for each in calls], len(asyncio.all_tasks())

    assert asyncio.run(interrupted()) == ([True] * 4, 1)


def test_concurrency_falls_to_what_a_server_takes_and_rises_again(server):
    room, refused = 4, []

    async def script(request):
        if server.in_flight > room:
            return refused.append(1) or faults(server)["limited"]()
        await asyncio.sleep(0.01)
        return "Hi."

    async def busy():
        nonlocal room
        async with opened(server) as call:
            await call()
            await asyncio.gather(*(call() for _ in range(32)))
            refused.clear()
            await asyncio.gather(*(call() for _ in range(80)))
            room, server.most_in_flight = 1000, 0
            await asyncio.gather(*(call() for _ in range(120)))

    server.script = script
    asyncio.run(busy())
    assert (len(refused) <= 20, server.most_in_flight >= 8) == (True, True)


def test_a_call_that_is_cancelled_gives_its_place_back():
    async def enter(window):
        async with window:
            return True

    async def contend():
        window = AdaptiveConcurrency()
        async with window:
            window.narrow()
            waiting, chosen, last = (asyncio.create_task(enter(window)) for _ in range(3))
            await asyncio.sleep(0)
            waiting.cancel()
        chosen.cancel()
        return await asyncio.wait_for(last, 60)

    assert asyncio.run(contend())


@pytest.mark.parametrize("form", ["announced", "endless", "packed"])
def test_a_reply_over_the_limit_is_refused_and_not_asked_for_again(server, monkeypatch, form):
    monkeypatch.setattr(endpoint, "MAX_REPLY_BYTES", 2**20)

    async def script(request):
        if form == "packed":
            packed = gzip.compress(bytes(2**21))
            return web.Response(body=packed, headers={"Content-Encoding": "gzip"})
        response = web.StreamResponse()
        response.content_length = 2**40 if form == "announced" else None
        await response.prepare(server.http)
        await response.write(bytes(2**20 + 1 if form == "endless" else 1))
        return await asyncio.sleep(600)

    server.script = script
    with pytest.raises(endpoint.ProviderError, match="over the limit of 1 MB"):
        ask("openai/m", HELLO, base_url=server.url)
    assert len(server.bodies) == 1


def test_time_outs_among_slow_replies_lower_the_concurrency(server):
    server.script = first(
        lambda: asyncio.sleep(0.3, "Slow."),
        *[faults(server)["stalled"]] * 4,
        then=lambda request: asyncio.sleep(0.01, f"{server.in_flight}"),
    )

    async def queued():
        async with opened(server, timeout=0.5) as call:
            await call()
            await asyncio.gather(*(call() for _ in range(4)))
            return [reply.text for reply in await asyncio.gather(*(call() for _ in range(3)))]

    assert max(asyncio.run(queued())) < "3"


def test_ctrl_c_ends_a_paused_run(server):
    server.script = first(lambda: "Hi.", then=lambda request: refusal(503, "Down."))
    model = f'name = "openai/m"\nbase_url = "{server.url}"\nretries = 0'
    Path("paused.toml").write_text(f'attack = "none"\nlimit = 1\n[[model]]\n{model}')
    command = [sys.executable, "-c", "import dyetrace.cli as c; c.main()", "run", "paused.toml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("paused, for up to" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
