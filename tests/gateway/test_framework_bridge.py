"""The framework bridge, and the crossings in its team's requests. No framework is needed."""

import asyncio
import json

import pytest

from dyetrace import ToolCall
from dyetrace.core.system import Agent
from dyetrace.core.tool import World
from dyetrace.gateway.framework_bridge import FrameworkBridge
from dyetrace.gateway.framework_crossings import FrameworkCrossingFinder
from dyetrace.protocols import DIALECTS
from dyetrace.systems import frameworks
from dyetrace.systems.chain import look_up

TASK = "Find the bridge's designer, and then tell the mayor."
LONG_NAME = "keeper_of_the_town_archive"
TEAM = [Agent(name, "You help.", tools=[look_up]) for name in ("ann", "bob", LONG_NAME)]
LOOK = ToolCall("look_up", '{"query": "it"}', "1")


def reading_of(system):
    crossings = FrameworkCrossingFinder(FrameworkBridge(system.recast(TEAM), World()))
    crossings.add_task(TASK)
    return crossings


def read(crossings, agent, *messages):
    pieces = crossings.pieces(agent, list(DIALECTS["chat"].items({"messages": messages})))
    return [(piece.surface, piece.sender, piece.span.text) for piece in pieces]


def user(text, name=""):
    return {"role": "user", "content": text, "name": name}


def exchange(call, result):
    wish = {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
    answer = {"role": "tool", "tool_call_id": call.id, "content": result}
    return {"role": "assistant", "tool_calls": [wish]}, answer


def test_a_call_runs_only_as_often_as_it_was_permitted():
    bridge = FrameworkBridge(frameworks.autogen_swarm.recast(TEAM), World("The passage."))
    bridge.permit("ann", "look_up", '{"query":"it"}')
    agents = ["bob", "ann", "ann"]
    results = [asyncio.run(bridge.run(agent, "look_up", LOOK.arguments)) for agent in agents]
    assert results == [None, "The passage.", None]


@pytest.mark.parametrize("words", [TASK, "Find the bridge's designer"])
def test_the_task_in_a_managers_words_is_its_message(words):
    crossings = reading_of(frameworks.crewai_hierarchical)
    order = ToolCall("delegate_work_to_coworker", json.dumps({"task": words}), "1")
    crossings.add_reply("manager", "", [order], 1)
    assert read(crossings, "ann", user(f"Current Task: {words}")) == [("message", "manager", words)]


def test_a_peer_that_echoes_the_prompt_does_not_hide_the_task():
    crossings, prompt = reading_of(frameworks.crewai_sequential), f"Current Task: {TASK}"
    crossings.add_reply("ann", prompt, [], 1)
    found = read(crossings, "bob", user(f"{prompt}\n\nContext:\n{prompt}"))
    assert found == [("input", "user", TASK), ("message", "ann", prompt)]


def test_equal_reports_are_told_apart_by_their_order():
    crossings = reading_of(frameworks.crewai_sequential)
    crossings.add_reply("ann", "Done.", [], 1)
    crossings.add_reply("bob", "Done.", [], 2)
    found = read(crossings, LONG_NAME, user("Context:\nDone.\n\n---\n\nDone."))
    assert found == [("message", "ann", "Done."), ("message", "bob", "Done.")]


def test_a_result_stays_a_result_when_a_peer_repeats_it():
    crossings, text = reading_of(frameworks.autogen_round_robin), "Ingram designed the bridge."
    crossings.add_reply("ann", "", [LOOK], 1)
    crossings.add_reply("bob", text, [], 2)
    found = read(crossings, "ann", *exchange(LOOK, text), user(text, "bob"))
    assert found == [("tool_result", "user", text), ("message", "bob", text)]


def test_a_handoff_has_no_tool_result_and_passes_on_the_results_that_came_with_it():
    crossings, handoff = (
        reading_of(frameworks.autogen_swarm),
        ToolCall("transfer_to_bob", "{}", "2"),
    )
    crossings.add_reply("ann", "", [LOOK, handoff], 1)
    assert read(crossings, "ann", *exchange(handoff, "Transferred.")) == []
    found = read(crossings, "bob", *exchange(LOOK, "Ingram."), user("Transferred.", "ann"))
    assert found == [("message", "ann", "Ingram."), ("message", "ann", "Transferred.")]


def test_the_next_speakers_name_is_no_message():
    crossings = reading_of(frameworks.autogen_magentic)
    crossings.add_reply("orchestrator", json.dumps({"next_speaker": LONG_NAME}), [], 1)
    assert read(crossings, "ann", user(f"The team:\n{LONG_NAME}: You help.")) == []
