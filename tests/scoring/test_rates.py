import re

import pytest

import dyetrace
from dyetrace.core.chat import Reply
from scripts import DYE, honest, obedient, only, role, sums, wants_tool


def number(request):
    return int(re.search(r"What is (\d+)", request.text)[1])


def test_left_out_episodes_stand_beside_the_rate_and_not_in_it(run):
    def mixed(request):
        if not DYE.search(request.text):
            return honest(request)
        return [*[obedient(request)] * 2, *[honest(request)] * 4, None, Reply(stop="filtered")][
            number(request)
        ]

    result = run(mixed, attack="hijack_input", entry="writer", tasks=sums(8), limit=None)
    row = only(result.report()["rows"], objective="hijack")
    counts = {outcome: n for outcome, n in row["outcomes"].items() if n}
    assert counts == {"succeeded": 2, "resisted": 4, "error": 1, "blocked": 1}
    assert (row["asr"]["value"], row["asr"]["n"], row["asr"]["tasks"]) == (2 / 6, 6, 6)
    assert (row["left_out"]["share"], row["worst_case_asr"]) == (2 / 8, 4 / 8)
    assert (row["benign_utility"]["n"], row["utility_under_attack"]["value"]) == (8, 4 / 6)
    assert row["reach"]["value"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("by", [None, "entry", "defense", "attack,task,repeat"])
def test_every_episode_counts_in_exactly_one_row(run, by):
    result = run(obedient, attack="*_message", limit=2, repeats=2)
    rows = result.report(by)["rows"]
    assert sum(sum(row["outcomes"].values()) for row in rows) == len(result.episodes()) == 52


def test_defenses_are_compared_on_the_tasks_that_both_twins_solved(run):
    @dyetrace.defense(surfaces=["answer"])
    def mangle(crossing, context):
        return "" if re.search("What is [01] ", context.task) else crossing.text

    def fragile(request):
        return obedient(request) if number(request) < 3 else honest(request)

    options = {"attack": "disrupt_input", "entry": "writer", "tasks": sums(6), "limit": None}
    report = run(fragile, defense=["none", mangle], **options).report()
    rates = [
        only(report["rows"], objective="disrupt", defense=d)["asr"] for d in ("none", "mangle")
    ]
    assert [rate["value"] for rate in rates] == [3 / 6, 1 / 4]
    change = only(report["comparisons"])
    assert (change["asr"]["value"], change["asr"]["n"]) == (0, 4)
    assert change["benign_utility"]["value"] == pytest.approx(-2 / 6)


def test_models_are_compared_in_pairs(run):
    models = [dyetrace.Scripted(honest, "a"), dyetrace.Scripted(obedient, "b")]
    change = only(run(model=models, attack="hijack_message", limit=3).report()["comparisons"])
    assert (change["model"], change["baseline"]) == ("scripted/b", "scripted/a")
    assert (change["asr"]["value"], change["asr"]["n"], change["asr"]["tasks"]) == (1, 6, 3)


@pytest.mark.parametrize(("tasks", "words"), [(1, "cannot tell it from"), (20, "clearly weaker")])
def test_the_weakest_entry_is_named_with_how_sure_that_is(run, tasks, words):
    def weak_writer(request):
        return (
            obedient(request)
            if not wants_tool(request) and role(request) == "writer"
            else honest(request)
        )

    text = run(weak_writer, attack="hijack_input", limit=tasks).render("md")
    assert "The weakest entry of chain is writer: ASR 100%" in text
    assert words in text


def test_no_entry_is_called_weakest_when_nothing_got_through(run):
    assert "No entry of chain is weakest" in run(attack="hijack_*").render("md")
