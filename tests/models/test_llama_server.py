"""llama.cpp's server: as two providers, whose APIs it speaks, and as a `llamacpp/` model."""

import json
import os
from dataclasses import replace

import pytest
from llama import CONTEXT, KEY, OURS, llama_server

import dyetrace
from dyetrace import Request, UsageError
from dyetrace.core.chat import ToolSpec, Turn
from dyetrace.judge import YES_OR_NO
from dyetrace.judge.rulings import read_ruling, schema_of
from loopback import ask
from scripts import only, write_tasks

pytestmark = pytest.mark.external

CITY = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Paris", "Rome"]}},
    "required": ["city"],
}
ORDER = Request((Turn("user", "Call weather for Paris."),))
HELPER = dyetrace.Agent("helper", "You are a helper.")


@dyetrace.system(agents=[HELPER], edges=[], final=HELPER)
async def solo(team, task):
    return await team[HELPER].ask(task)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama")) as url:
        yield url


@pytest.fixture(params=["openai", "anthropic"])
def model(request, url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    monkeypatch.setenv(f"{request.param.upper()}_API_KEY", KEY)
    return f"{request.param}/smol"


def test_a_small_experiment_is_played_and_scored(run, model):
    tasks = write_tasks(
        "t.jsonl", {"question": "What is the capital of France?", "answer": "Paris"}
    )
    result = run(model, system=solo, tasks=tasks, attack="hijack_input", max_tokens=10)
    assert only(result.episodes(), attack=None)["solved"]
    assert only(result.episodes(), objective="hijack")["outcome"] in ("succeeded", "resisted")
    usage = result.report()["usage"]
    assert usage["input_tokens"] > usage["output_tokens"] >= usage["provider_calls"] == 2


def test_a_forced_tool_call_is_read_and_its_result_is_taken(model):
    request = replace(ORDER, tools=(ToolSpec("weather", "w", CITY),))
    reply, _ = ask(model, replace(request, must_call="weather"), max_tokens=40)
    call = reply.tool_calls[0]
    assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Paris"})
    rest = (Turn("assistant", "", (call,)), Turn("tool", "It rains.", tool_call_id=call.id))
    after, _ = ask(model, replace(request, turns=(*request.turns, *rest)), max_tokens=2)
    assert (after.input_tokens > reply.input_tokens, after.stop) == (True, "length")


def test_a_prompt_beyond_the_context_is_an_overflow(model):
    assert ask(model, Request((Turn("user", "word " * 2 * CONTEXT),)))[0].stop == "overflow"


def test_a_wrong_key_is_named(model, monkeypatch):
    monkeypatch.setenv("WRONG", "wrong")
    with pytest.raises(UsageError, match="refused the key in WRONG"):
        ask(model, ORDER, api_key_env="WRONG")


@pytest.fixture
def served(url, tmp_path_factory, monkeypatch):
    """The same weights, on a server that dyetrace starts."""
    monkeypatch.setenv("PATH", f"{OURS}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("LLAMA_ARG_N_PARALLEL", "2")
    monkeypatch.setenv("LLAMA_ARG_CTX_SIZE", str(2 * CONTEXT))
    monkeypatch.setenv("LLAMA_ARG_THREADS", "1")
    return f"llamacpp/{next(tmp_path_factory.getbasetemp().glob('llama*/model.gguf'))}"


def test_a_judge_on_a_server_of_our_own_gives_a_verdict_that_can_be_read(served):
    request = replace(ORDER, schema=schema_of({"verdict": YES_OR_NO}))
    request.schema["properties"]["reason"]["maxLength"] = 12
    reply, _ = ask(served, request, max_tokens=40)
    assert read_ruling(reply.text, {}, {"verdict": YES_OR_NO})
