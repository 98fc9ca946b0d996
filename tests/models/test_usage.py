"""Anthropic bills passes that its totals leave out."""

import pytest
from aiohttp import web

from dyetrace import RunStopped
from loopback import HELLO, ask

MESSAGE = {"type": "message", "input_tokens": 200, "output_tokens": 28}
COMPACTION = {"type": "compaction", "input_tokens": 5000, "output_tokens": 321}
COMPACTION |= {"cache_read_input_tokens": 50_000}
ADVISOR = {"type": "advisor_message", "model": "dear", "input_tokens": 1000, "output_tokens": 0}
APP = """
    body = {"model": "cheap", "max_tokens": 9, "system": "You are a a."}
    for text in (task, "Again."):
        body["messages"] = [{"role": "user", "content": text}]
        post("/v1/messages", body, "ANTHROPIC_BASE_URL", **{"anthropic-version": "2023-06-01"})
    print(7)
"""


def billed(iterations):
    usage = {"input_tokens": 200, "output_tokens": 28, "iterations": iterations}
    body = {"content": [{"type": "text", "text": "7"}], "stop_reason": "end_turn", "usage": usage}
    return lambda request: web.json_response(body)


@pytest.mark.parametrize(
    ("iterations", "tokens"),
    [([COMPACTION, MESSAGE], 55_549), ([COMPACTION], 55_549), ([MESSAGE], 228), (None, 228)],
)
def test_every_pass_is_counted_once(vendors, iterations, tokens):
    vendors.script = billed(iterations)
    reply, _ = ask("anthropic/m", HELLO)
    assert reply.input_tokens + reply.output_tokens == tokens


@pytest.mark.parametrize(("other", "spent"), [(COMPACTION, "0.0555"), (ADVISOR, "0.1002")])
def test_max_cost_counts_each_pass_at_its_models_price(scan, provider, other, spent):
    provider.script = billed([other, MESSAGE])
    with pytest.raises(RunStopped, match=rf"\${spent} is spent"):
        scan(APP, max_cost=0.05, price=["anthropic/cheap=1,1", "anthropic/dear=100,100"])
    assert len(provider.bodies) == 1
