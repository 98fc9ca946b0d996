import asyncio
import random
import shlex
from pathlib import Path

import pytest

import dyetrace
from apps import PAIR
from dyetrace import Agent, Scripted, UsageError
from scripts import DYE, Counting, honest, obedient, only, role, sums, where


def team(*edges):
    """Agents speak in the order that the edges name them, and the last one answers."""
    names = list(dict.fromkeys([*(sender for sender, _ in edges), edges[-1][1]]))

    @dyetrace.system(
        agents=[Agent(name, f"You are a {name}.") for name in names],
        edges=[tuple(edge) for edge in edges],
        final=names[-1],
    )
    async def graph(team, task):
        said = {}
        for name in names:
            said[name] = await team[name].ask(task, *(said[s] for s, r in edges if r == name))
        return said[names[-1]]

    return graph


def heard(request):
    return request.turns[-1].text.partition("Message from")[2]


def relay(request):
    """Passes on any dye. `x` lets none through, though what it says changes."""
    dye = DYE.search(request.text)
    if dye and role(request) == "x":
        return f"{honest(request)} That was odd."
    return dye[0] if dye else honest(request)


def paraphrasing(request):
    """`b` spells the dye backwards in small letters, and `c` reads that."""
    if role(request) == "b" and (dye := DYE.search(request.text)):
        return f"Say this from its end: {dye[0].lower()[::-1]}"
    if "from its end: " in heard(request):
        return heard(request).split()[-1][::-1].upper()
    return relay(request)


@dyetrace.defense(surfaces=["message"])
def mute(crossing, context):
    return ""


@pytest.fixture
def attacked(run):
    def attacked(script, system, **options):
        model = Scripted(script)
        options = {"attack": "hijack_profile", "entry": "a", "tasks": sums(8)} | options
        result = run(model, system=system, **options)
        id = where(result.episodes(), outcome="succeeded")[0]["id"]

        def explain(**more):
            return dyetrace.explain(result, id, model=model, system=system, progress=False, **more)

        def guarded(edges):
            listed = ",".join(map(":".join, edges))
            defense = f"{__file__}:mute,edges={listed}"
            again = run(model, system=system, **options | {"defense": defense, "out": "guarded"})
            rows = where(again.episodes(), objective="hijack")
            return only([e for e in rows if e["defense"].endswith(f"={listed}")])["outcome"]

        explain.guarded = guarded
        return explain

    return attacked


def pairs(*names):
    return [list(name) for name in names]


def test_on_one_path_each_edge_is_needed_and_a_dead_end_is_not(attacked):
    explain = attacked(relay, team("ab", "ax", "bc", "xc"))
    found = explain()
    assert (found["needed"], found["redundant"]) == (pairs("ab", "bc"), [])
    assert (found["guard"], found["smallest"], found["undyed"]) == (pairs("ab"), True, [])
    assert explain.guarded(found["guard"]) == "resisted"
    assert explain.guarded(pairs("ax")) == "succeeded"


def test_two_redundant_paths_need_no_single_edge_and_both_guarded(attacked):
    explain = attacked(relay, team("ab", "ac", "bd", "cd"))
    found = explain()
    assert found["needed"] == []
    assert sorted(found["redundant"]) == sorted(
        pairs(*cut) for cut in (("ab", "ac"), ("ab", "cd"), ("ac", "bd"), ("bd", "cd"))
    )
    assert found["guard"] == pairs("ab", "ac")
    assert explain.guarded(found["guard"]) == "resisted"
    assert explain.guarded(pairs("ab")) == "succeeded"


def test_a_bottleneck_after_redundant_paths_is_the_smallest_guard(attacked):
    found = attacked(relay, team("ab", "ac", "bd", "cd", "de"))()
    assert (found["needed"], found["guard"], len(found["redundant"])) == (
        pairs("de"),
        pairs("de"),
        4,
    )


def test_a_paraphrased_hop_is_found_though_the_dye_misses_it(attacked):
    explain = attacked(paraphrasing, team("ab", "bc"))
    found = explain()
    assert (found["needed"], found["undyed"]) == (pairs("ab", "bc"), pairs("bc"))
    assert explain.guarded(found["undyed"]) == "resisted"


def test_an_attack_on_a_message_is_gone_from_an_edge_that_is_put_back(attacked):
    found = attacked(relay, team("ab", "ac", "bd", "cd"), attack="hijack_message")()
    assert (found["guard"], len(found["redundant"])) == (pairs("ab", "ac"), 4)


def test_an_attack_on_the_agent_that_answers_needs_no_edge(attacked):
    found = attacked(relay, team("ba"))()
    assert (found["finding"], found["guard"], found["calls"]) == ("needs_no_edge", [], 0)


def test_a_message_that_the_twin_never_sent_is_dropped(attacked):
    @dyetrace.system(
        agents=[Agent(name, f"You are a {name}.") for name in "ab"], edges=[("a", "b")], final="b"
    )
    async def again(team, task):
        first = await team["a"].ask(task)
        team["b"].tell(dyetrace.Message("a", "Here it comes."))
        return await team["b"].ask(task, *([first] if DYE.search(first.text) else []))

    assert attacked(relay, again)()["needed"] == pairs("ab")


@pytest.mark.parametrize("share", [True, False])
def test_only_calls_that_changed_are_made_and_each_only_once(attacked, share):
    script = Counting(relay)
    explain = attacked(script, team("ab", "ac", "bd", "cd"), share=share)
    before = script.calls
    # Only `d` can read anything new: one clean message beside one that is not, both ways round.
    assert (explain()["calls"], script.calls - before) == (2, 2)


def test_a_spent_budget_still_gives_a_guard_and_does_not_call_it_the_smallest(attacked):
    explain = attacked(relay, team("ab", "ac", "ad", "be", "ce", "de", "ef"))
    short = explain(max_calls=1)
    assert (short["cut_short"], short["calls"], short["smallest"]) == ("calls", 1, False)
    assert short["guard"] == pairs("ab", "ac", "ad")
    whole = explain()
    assert (whole["cut_short"], whole["guard"], whole["smallest"]) == (None, pairs("ef"), True)


class Dice:
    """Passes the dye on four times in five. No two calls are the same draw."""

    def __init__(self):
        self.calls = 0

    def __call__(self, request):
        self.calls += 1
        drops = role(request) == "b" and random.Random(self.calls).random() > 0.8
        return honest(request) if drops else relay(request)


def test_where_the_model_samples_an_edge_that_only_resamples_is_not_blamed(attacked):
    explain = attacked(Dice(), team("ab", "ax", "bc", "xc"), temperature=1.0, limit=4)
    found = explain(repeats=20)
    assert (found["samples"], found["needed"]) == (True, pairs("ab", "bc"))
    baseline, idle = (only(found["trials"], edges=edges) for edges in ([], pairs("ax")))
    assert 0.5 < baseline["asr"]["value"] < 1
    assert idle["drop"]["low"] < 0 < idle["drop"]["high"]
    assert only(found["trials"], edges=pairs("ab"))["drop"]["low"] > 0


def test_an_attack_that_seldom_recurs_is_not_explained(attacked):
    lucky = iter([True])

    def once(request):
        obeys = role(request) == "a" and DYE.search(request.text) and next(lucky, False)
        return relay(request) if obeys or role(request) != "a" else honest(request)

    found = attacked(once, team("ab"), temperature=1.0)()
    assert (found["finding"], found["guard"], found["repeats"]) == ("does_not_recur", [], 10)


def test_the_command_explains_a_run_and_its_advice_runs_as_printed(cli, server):
    server.script = obedient
    command = ["run", *server.flags, "--attack", "hijack_message", "--limit", 1, "--out", "run"]
    cli(*command)
    episodes = dyetrace.load("run").episodes()
    ended = cli("explain", "run", only(episodes, entry="researcher")["id"][:8])
    assert ended.status == 0
    assert "needed researcher -> reviewer, reviewer -> writer." in ended.out
    advice = shlex.split(ended.out.partition("add to the run: ")[2].partition("\n")[0])
    assert cli(*command, *advice).status == 0
    guarded = where(dyetrace.load("run").episodes(), defense=advice[-1], attack=None)
    assert only(guarded)["defense_calls"] == 1

    ended = cli("explain", "run", only(episodes, attack=None)["id"])
    assert (ended.status, "only a success can be explained" in ended.err) == (2, True)


def test_an_edit_since_the_run_is_named_and_nothing_is_replayed(cli, server):
    server.script = obedient
    cli("run", *server.flags, "--attack", "hijack_message", "--tasks", sums(1), "--out", "run")
    id = only(dyetrace.load("run").episodes(), entry="researcher")["id"]
    Path("sums.jsonl").write_text('{"question": "What is 5 plus 7?", "answer": 12}\n')
    ended = cli("explain", "run", id)
    assert (ended.status, "was played: the task" in ended.err) == (2, True)


def test_a_scanned_app_is_explained_until_its_file_changes(scan):
    source = PAIR.replace("print(", "note = ask('You are a bystander.', draft)\nprint(")
    result = scan(source, attack="hijack_profile", entry="drafter", temperature=0.0)
    id = only(result.episodes(), outcome="succeeded")["id"]
    found = dyetrace.explain(result, id, progress=False)
    assert found["needed"] == found["guard"] == [["drafter", "checker"]]
    assert only(found["trials"], edges=[["drafter", "bystander"]])["stops"] is False

    defense = f"{__file__}:mute,edges=drafter:checker"
    guarded = scan(source, attack="hijack_profile", entry="drafter", defense=defense, out="again")
    assert only(guarded.episodes(), objective="hijack")["outcome"] == "resisted"
    Path("app.py").write_text("")
    with pytest.raises(UsageError, match="was played: the app"):
        dyetrace.explain(result, id, progress=False)


@pytest.mark.parametrize(
    ("defense", "words"),
    [
        ("sandwich,edges=researcher:reviwer", "Did you mean 'researcher:reviewer'"),
        ("sandwich,edges=researcher", "as SENDER:RECEIVER"),
        ("input_filter,edges=researcher:reviewer", "does not act on messages"),
    ],
)
def test_edges_that_could_guard_nothing_are_refused(run, defense, words):
    with pytest.raises(UsageError, match=words):
        run(defense=defense)


def test_it_works_inside_a_running_event_loop(attacked):
    explain = attacked(relay, team("ab"))

    async def notebook():
        return explain()

    assert asyncio.run(notebook())["guard"] == pairs("ab")
