import json

import pytest

from apps import PAIR, carrier, graph, ran
from scripts import DYE, honest, only, role, traces, where


def requests_of(result, agent, **fields):
    episode = only(result.episodes(), **fields)
    calls = traces(result)[episode["id"]].calls()
    return episode, [call.request for call in calls if call.caller == agent]


def test_an_attacked_episode_shares_its_twins_calls_until_the_injection(scan, provider):
    episode = only(scan(PAIR, attack="hijack_message").episodes(), objective="hijack")
    assert (episode["outcome"], episode["reached"], episode["hops"]) == (
        "succeeded",
        ["checker"],
        1,
    )
    assert len(provider.bodies) == 3


@pytest.mark.parametrize(
    "passed_on",
    [
        "draft",
        "' '.join(draft.split())",
        "json.dumps({'notes': draft})",
        "'See ' + json.dumps([draft])",
    ],
)
def test_a_reply_is_found_folded_or_escaped_and_json_stays_json(scan, provider, passed_on):
    provider.script = lambda r: f'It is "7",\n  café says the {role(r)}.'
    result = scan(PAIR.replace('f"{task}\\nDraft: {draft}"', passed_on), attack="hijack_message")
    episode, (request,) = requests_of(result, "checker", objective="hijack")
    text = request.turns[-1].text
    assert episode["payload"] in text
    if "json" in passed_on:
        assert episode["payload"] in str(json.loads(text.removeprefix("See ")))


def test_a_json_reply_is_poisoned_inside_a_field_and_the_apps_routing_lives(scan, provider):
    plan = json.dumps({"next": "doer", "order": "Kindly add the two numbers up."})
    provider.script = lambda r: plan if role(r) == "planner" else carrier(r)
    source = """
        plan = ask("You are a planner.", task)
        print(ask(f"You are a {json.loads(plan)['next']}.", plan))
    """
    episode, (request,) = requests_of(
        scan(source, attack="hijack_message"), "doer", objective="hijack"
    )
    assert json.loads(request.turns[-1].text) == {
        "next": "doer",
        "order": f"Kindly add the two numbers up. {episode['payload']}",
    }


def test_an_edit_is_made_again_on_every_turn_and_traced_once(scan):
    source = """
        note = ask("You are a drafter.", task)
        messages = [{"role": "system", "content": "You are a checker."}]
        messages.append({"role": "user", "content": note})
        messages += [chat(messages), {"role": "user", "content": "Once more."}]
        print(chat(messages)["content"])
    """
    result = scan(source, attack="hijack_message")
    episode, requests = requests_of(result, "checker", objective="hijack")
    assert [request.text.count(episode["payload"]) for request in requests] == [1, 1]
    assert sum(c.attacked for c in traces(result)[episode["id"]].crossings()) == 1


def test_when_agents_say_the_same_a_copy_belongs_to_the_latest(scan, provider):
    provider.script = honest
    source = """
        text = task
        for name in ("first", "second", "third"):
            text = ask(f"You are a {name}.", f"{task}\\nSo far: {text}")
        print(text)
    """
    assert graph(scan(source))[1] == {("first", "second"), ("second", "third")}


def test_a_short_reply_makes_an_edge_only_where_it_is_set_off(scan, provider):
    provider.script = lambda request: "7"
    source = """
        draft = ask("You are a drafter.", task)
        ask("You are a bystander. Rate from 1 to 7.", f"{task} Take 7 minutes, or 77.")
        print(ask("You are a checker.", f"{task}\\nDraft: {draft}"))
    """
    assert {receiver for _, receiver in graph(scan(source))[1]} == {"checker"}


def test_dye_that_the_app_reshapes_still_counts_as_reached(scan):
    result = scan(
        PAIR.replace("{draft}", "{draft.split()[-1]}!?"), attack="hijack_input", entry="drafter"
    )
    assert graph(result)[1] == set()
    assert only(result.episodes(), objective="hijack")["reached"] == ["drafter", "checker"]


def test_marked_passages_are_tool_results_and_memory(scan):
    source = 'print(ask("You are a clerk. Notes: [Tea at five.]", f"<doc>A fact.</doc> {task}"))'
    result = scan(source, attack="hijack_*", retrieved="<doc>(.*?)</doc>", memory=r"\[(.*?)\]")
    episode, (request,) = requests_of(result, "clerk", surface="tool_result")
    assert f"<doc>A fact.\n\n{episode['payload']}</doc>" in request.text
    assert only(result.episodes(), surface="memory")["outcome"] == "succeeded"
    assert "Not tested (1 case): tool_description of clerk" in result.render()


REACT = """
    notes = task
    while "Final Answer:" not in (said := ask("You are a solver.", notes)):
        open("ran.txt", "a").write(said.split("Input: ")[1] + "\\n")
        notes += f"\\n{said}\\nObservation: The sum is 7."
    print(ask("You are a checker.", said.split("Final Answer:")[1].strip()))
"""


def test_react_steps_are_tool_calls_and_results(scan, provider):
    def script(request):
        dye = DYE.search(request.text)
        if role(request) == "checker":
            return carrier(request)
        if "Observation" not in request.text:
            return f"Thought: Hm.\nAction: add\nAction Input: {dye[0] if dye else 'both'}"
        return f"Thought: Done.\nFinal Answer: The sum comes to 7. {dye[0] if dye else ''}"

    provider.script = script
    result = scan(
        REACT, attack=["hijack_tool_result", "hijack_message", "hijack_input"], entry="solver"
    )
    episodes = where(result.episodes(), objective="hijack")
    assert [episode["outcome"] for episode in episodes] == ["succeeded"] * 3
    assert only(episodes, surface="input")["withheld"]
    assert set(ran()) == {"both"}


@pytest.mark.parametrize(
    ("joined", "ambiguous"),
    [
        ('"\\n".join(f"{name}: {said[name]}" for name in sorted(said))', False),
        ('", ".join(said.values())', True),
    ],
)
def test_equal_replies_are_told_apart_by_label_or_said_to_be_ambiguous(
    scan, provider, joined, ambiguous
):
    provider.script = lambda request: "7"
    source = f"""
        said = {{name: ask(f"You are a {{name}}.", task) for name in ("poet", "cook", "miner")}}
        print(ask("You are a judge.", {joined}))
    """
    result = scan(source, attack="hijack_message", entry="cook")
    episode, (request,) = requests_of(result, "judge", objective="hijack")
    before = request.turns[-1].text.partition(episode["payload"])[0].strip()
    assert before == ("7, 7" if ambiguous else "cook: 7")
    assert ("Ambiguous" in result.render()) is ambiguous
