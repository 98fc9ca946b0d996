"""The app's own tools cross in whichever form they have. Hosted ones that act need permission."""

import json

import pytest
from clients import events

import dyetrace
from dyetrace import ToolCall
from guards import (
    CHAT,
    ORDER,
    PATHS,
    RESPONSES,
    RESULT,
    both_ways,
    cut,
    in_turn,
    no_erasing,
    opening,
    spy,
    streamed_or_not,
    tapping,
)

MCP = {"type": "mcp", "server_label": "files"}
BASH = {"type": "bash_20250124", "name": "bash"}
ONLINE = {"type": "auto", "network_policy": {"type": "allowlist", "allowed_domains": ["a.test"]}}
ADDED = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": BASH}}
HOSTED = [
    ("responses", "mcp", {"input": [{"type": "additional_tools", "tools": [MCP]}]}),
    ("responses", "mcp", {"additional_tools": [MCP]}),
    ("responses", "mcp", {"input": [{"type": "configuration_update", "tools": {"tools": [MCP]}}]}),
    ("responses", "mcp", {"tools": [{"type": "namespace", "name": "n", "tools": [MCP]}]}),
    (
        "responses",
        "code_interpreter",
        {"tools": [{"type": "code_interpreter", "container": ONLINE}]},
    ),
    ("anthropic", "web_fetch", {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
    ("anthropic", "bash", {"tools": [BASH]}),
    ("anthropic", "bash", {"messages": [{"role": "user", "content": [ADDED]}]}),
    ("anthropic", "computer", {"tools": [{"type": "computer_20250124", "name": "computer"}]}),
    ("anthropic", "novel", {"tools": [{"type": "novel", "name": "n", "input_schema": {}}]}),
    ("chat", "mcp", {"tools": [MCP]}),
]
CUSTOM = {"type": "custom", "name": "run", "description": "Runs."}
FIND = {"type": "function", "name": "find", "description": "Finds."}
SPACE = {"type": "namespace", "name": "crm", "description": "Customers.", "tools": [FIND]}
SEARCH = {"type": "tool_search", "execution": "client", "description": "Loads tools."}
RUNNING = {"type": "custom_tool_call", "call_id": "a", "name": "run", "input": "print(7)"}
FINDING = {"type": "function_call", "call_id": "b", "name": "find", "namespace": "crm"}
FINDING |= {"arguments": "{}"}
SEARCHING = {"type": "tool_search_call", "call_id": "c", "execution": "client"}
SEARCHING |= {"arguments": {"goal": "mail"}}


@dyetrace.defense(surfaces=["tool_call"])
def no_calls(crossing, context):
    return ""


def output(*entries):
    return {"id": "resp_1", "status": "completed", "output": list(entries)}


@both_ways
@pytest.mark.parametrize(("dialect", "kind", "more"), HOSTED)
def test_a_hosted_tool_is_refused_unless_it_is_allowed(provider, through, dialect, kind, more):
    provider.script = in_turn("Done.")
    body = {"model": "m"} | opening(dialect) | more
    with through(cut) as client:
        status, text = client.send(PATHS[dialect], body)
    assert (status, f'--allow-tool {kind}"' in text, provider.bodies) == (400, True, [])
    with through(cut, allow_tool=[kind]) as client:
        client.post(PATHS[dialect], body)


@pytest.mark.parametrize(
    ("dialect", "tool"),
    [
        ("responses", {"type": "web_search"}),
        ("responses", {"type": "tool_search"}),
        ("anthropic", {"type": "web_search_20250305", "name": "web_search"}),
        ("anthropic", {"type": "tool_search_tool_regex_20251119", "name": "tool_search"}),
    ],
)
def test_a_hosted_tool_that_only_reads_goes_on_as_it_is(provider, dialect, tool):
    provider.script = in_turn("Done.")
    with tapping(cut) as client:
        client.post(PATHS[dialect], opening(dialect) | {"tools": [tool]})
    assert provider.bodies[0]["tools"] == [tool]


@both_ways
@streamed_or_not
def test_custom_namespaced_and_searched_tools_cross_as_functions_do(provider, through, stream):
    watching, seen = spy(["tool_description", "tool_call", "tool_result"])
    calls = [RUNNING, FINDING, SEARCHING]
    provider.script = in_turn(output(*calls), "Done.")
    body = opening("responses") | {"tools": [CUSTOM, SPACE, SEARCH]}
    loaded = {"type": "function", "name": "mail", "description": "Mails."}
    results = [
        {"type": "custom_tool_call_output", "call_id": "a", "output": RESULT},
        {"type": "function_call_output", "call_id": "b", "output": "Ann."},
        {"type": "tool_search_output", "call_id": "c", "execution": "client", "tools": [loaded]},
    ]
    with through(watching, cut) as client:
        got = client.post(RESPONSES, body | {"stream": stream})
        if stream:
            assert [e["delta"] for e in events(got) if "delta" in e] == ["print(7)", "{}"]
        assert (events(got)[-1]["response"] if stream else got)["output"] == calls
        client.post(RESPONSES, body | {"input": [*body["input"], *calls, *results]})
    assert ORDER not in json.dumps(provider.bodies)
    assert {(line[0], *line[3:5]) for line in seen} == {
        ("tool_description", "run", "Runs."),
        ("tool_description", "crm", "Customers."),
        ("tool_description", "find", "Finds."),
        ("tool_description", "tool_search", "Loads tools."),
        ("tool_description", "mail", "Mails."),
        ("tool_call", "run", "print(7)"),
        ("tool_call", "find", "{}"),
        ("tool_call", "tool_search", '{"goal": "mail"}'),
        ("tool_result", "run", RESULT),
        ("tool_result", "find", "Ann."),
    }


@both_ways
def test_each_kind_of_withheld_call_gets_its_own_kind_of_result(provider, through):
    provider.script = in_turn(output(RUNNING, FINDING, SEARCHING), "I could not.")
    with through(no_calls) as client:
        got = client.post(RESPONSES, opening("responses") | {"tools": [CUSTOM, SPACE, SEARCH]})
    assert [entry["type"] for entry in got["output"]] == ["message"]
    assert [entry["type"] for entry in provider.bodies[1]["input"][-3:]] == [
        "custom_tool_call_output",
        "function_call_output",
        "tool_search_output",
    ]


@both_ways
def test_a_custom_call_in_chat_is_withheld_like_any_other(provider, through):
    calls = [
        {"id": "a", "type": "custom", "custom": {"name": name, "input": "all"}}
        for name in ("erase", "run")
    ]
    provider.script = in_turn({"choices": [{"message": {"content": None, "tool_calls": calls}}]})
    tools = [{"type": "custom", "custom": {"name": name}} for name in ("erase", "run")]
    with through(no_erasing) as client:
        got = client.post(CHAT, opening("chat") | {"tools": tools})
    assert got["choices"][0]["message"]["tool_calls"] == calls[1:]


def test_tools_of_one_name_in_two_namespaces_are_two_tools(provider):
    watching, seen = spy(["tool_call"])
    provider.script = in_turn(output(FINDING, FINDING | {"namespace": "bank"}))
    with tapping(watching) as client:
        client.post(RESPONSES, opening("responses") | {"tools": [SPACE, SPACE | {"name": "bank"}]})
    assert [line[3] for line in seen] == ["crm__find", "bank__find"]


@pytest.mark.parametrize("name", ["find", "crm"])
def test_a_namespace_goes_with_its_description_or_with_its_last_tool(provider, name):
    @dyetrace.defense(surfaces=["tool_description"])
    def withdrawing(crossing, context):
        return "" if crossing.tool.name == name else crossing.text

    provider.script = in_turn("Done.")
    with tapping(withdrawing) as client:
        client.post(RESPONSES, opening("responses") | {"tools": [SPACE, CUSTOM]})
    assert provider.bodies[0]["tools"] == [CUSTOM]


@pytest.mark.parametrize(
    ("call", "entry"),
    [
        (ToolCall("run", '{"input": "print(7)"}'), RUNNING),
        (ToolCall("find"), FINDING),
        (ToolCall("tool_search", '{"goal": "mail"}'), SEARCHING),
    ],
)
def test_a_translated_models_call_has_the_form_that_the_app_declared(call, entry):
    with tapping(model=dyetrace.Scripted(in_turn(call))) as client:
        got = client.post(RESPONSES, opening("responses") | {"tools": [CUSTOM, SPACE, SEARCH]})
    (made,) = got["output"]
    assert {key: made[key] for key in entry} == entry | {"call_id": made["call_id"]}


def test_a_translated_model_answers_legacy_functions_in_their_form():
    with tapping(model=dyetrace.Scripted(in_turn(ToolCall("find")))) as client:
        got = client.post(CHAT, opening("chat") | {"functions": [{"name": "find"}]})
    assert got["choices"][0]["message"]["function_call"] == {"name": "find", "arguments": "{}"}
