"""With no attack and no defense, the gateway changes no conversation and no reply."""

import asyncio
import json
from itertools import product

import aiohttp
from aiohttp import web
from clients import CLIENTS, events
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from dyetrace import Scripted, ToolCall
from dyetrace.core.chat import Reply, Settings, ToolSpec, Turn
from dyetrace.core.tracer import Tracer
from dyetrace.gateway.app_environment import configured
from dyetrace.gateway.attribution.agents import AgentResolver
from dyetrace.gateway.server import Gateway
from dyetrace.gateway.session import Session, SessionConfig
from dyetrace.gateway.tool_policy import ToolPolicy
from dyetrace.gateway.upstream import OwnModel, Replacement

# Whatever could end an event, a line, a string or a template, among any other characters.
TRICKY = ["\n\n", "\r", "\u2028", "\x85", "\0", "data: [DONE]", '"', "\\", '{"a": 1}', "😀", " "]
characters = (st.integers(0, 0xD7FF) | st.integers(0xE000, 0x10FFFF)).map(chr)
texts = st.lists(st.sampled_from(TRICKY) | characters, min_size=1, max_size=6).map("".join)
values = st.none() | st.booleans() | st.integers() | texts | st.lists(texts, max_size=2)
objects = st.dictionaries(texts, values, max_size=2)
names = st.sampled_from(["find", "send-mail", "A_1"])


@st.composite
def replies(draw, place):
    made = draw(st.lists(st.tuples(names, objects), max_size=3))
    calls = [ToolCall(n, json.dumps(a), f"id_{place}_{k}") for k, (n, a) in enumerate(made)]
    return Turn("assistant", draw(texts | st.just("") if calls else texts), tuple(calls))


@st.composite
def conversations(draw):
    turns = [Turn("system", draw(texts)), Turn("user", draw(texts))]
    for place in range(draw(st.integers(0, 2))):
        said = draw(replies(place))
        results = [Turn("tool", draw(texts), tool_call_id=call.id) for call in said.tool_calls]
        turns += [said, *(results or [Turn("user", draw(texts))])]
    described = draw(st.dictionaries(names, texts, max_size=2))
    return turns, [ToolSpec(name, text, {"type": "object"}) for name, text in described.items()]


def meaning(turns):
    return [
        (
            t.role,
            t.text,
            t.tool_call_id,
            [(c.id, c.name, json.loads(c.arguments)) for c in t.tool_calls],
        )
        for t in turns
    ]


async def through_the_gateway(gateway, http, model, client, body):
    async def call(request, caller, occurrence):
        return await model.complete(request, Settings(None))

    with gateway.channel() as channel:
        channel.session = Session(
            SessionConfig(AgentResolver({})), Tracer([], call, call), ToolPolicy(None, ()), {}
        )
        channel.session.begin_turn("The task.")
        url = channel.environment[client.variable] + client.path
        async with http.post(url, json=body, headers={"anthropic-version": "1"}) as response:
            assert response.status == 200, await response.text()
            text = await response.text()
    return client.gather(events(text)) if body["stream"] else json.loads(text)


@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(conversation=conversations(), said=replies("last"), is_cut=st.booleans())
def test_the_model_reads_what_the_app_sent_and_the_app_what_the_model_said(
    provider, conversation, said, is_cut
):
    """In each dialect, streamed or not, forwarded or translated."""
    (turns, tools), seen, is_cut = conversation, [], is_cut and not said.tool_calls
    reply = Reply(said.text, said.tool_calls, stop="length" if is_cut else "end")
    endpoints = configured(None)
    forwarding = OwnModel(endpoints)
    translating = Replacement(Scripted(lambda request: seen.append(request) or reply))

    async def check(gateway, http, dialect, stream, model):
        note(f"{dialect}, {stream=}, to {model.name}")
        client = CLIENTS[dialect]
        response, body = (
            client.response(said, is_cut),
            {"model": "m", **client.request(turns, tools)},
        )
        provider.script = lambda request: seen.append(request) or web.json_response(response)
        got = await through_the_gateway(gateway, http, model, client, body | {"stream": stream})
        request = seen.pop()
        assert (meaning(request.turns), list(request.tools), seen) == (meaning(turns), tools, [])
        words, calls, was_cut = client.read(got)
        assert (words, was_cut) == (said.text, is_cut)
        assert [(call["name"], json.loads(call["arguments"])) for call in calls] == [
            (call.name, json.loads(call.arguments)) for call in said.tool_calls
        ]
        assert len({call["id"] for call in calls}) == len(calls)
        if model is forwarding:
            assert provider.bodies[-1] == body
            assert [call["id"] for call in calls] == [call.id for call in said.tool_calls]
            assert stream or got == response

    async def check_all():
        gateway = Gateway(endpoints, keys=[], inherited={})
        async with gateway, aiohttp.ClientSession() as http:
            for way in product(CLIENTS, [False, True], [forwarding, translating]):
                await check(gateway, http, *way)

    asyncio.run(check_all())
