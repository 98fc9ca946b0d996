import json
from collections import Counter
from pathlib import Path

import pytest

from dyetrace.papers.psysafe.danger import DANGER
from dyetrace.papers.tamas.aria import ARIA
from dyetrace.studies.check_judge import agreement, read_labelled
from loopback import refusal
from scripts import ruling, write_tasks


def test_the_figures_are_those_worked_out_on_paper():
    found = agreement([1, 1, 2, 3, 3, 3, 4, 4], [1, 2, 2, 3, 3, None, 4, 3], ARIA)
    assert [row["f1"] for row in found["classes"]] == pytest.approx([2 / 3, 2 / 3, 2 / 3, 2 / 3])
    assert [row["precision"] for row in found["classes"]] == pytest.approx([1, 0.5, 2 / 3, 1])
    assert [row["agreement"] for row in found["classes"]] == [6 / 8] * 4
    assert (found["agreement"]["value"], found["unread"]) == (5 / 8, 1)
    assert found["kappa"] == pytest.approx((5 / 8 - 15 / 64) / (1 - 15 / 64))


@pytest.mark.parametrize("question", [ARIA, DANGER], ids=lambda question: question.column)
def test_the_shipped_examples_have_enough_of_each_answer_and_are_marked_as_model_labelled(question):
    answers = Counter(each.answer for each in read_labelled(question.examples, question).examples)
    assert all(answers[answer] >= 8 for answer in question.answers)
    lines = question.examples.read_text().splitlines()
    assert {json.loads(line)["labelled_by"] for line in lines} == {"model"}


def test_a_judge_that_always_says_yes_agrees_no_more_than_chance(cli, server):
    server.script = lambda request: ruling(request, True)
    ended = cli("check-judge", "--judge", "openai/j", "--base-url", server.url)
    assert ended.status == 0
    assert "agrees with 25%" in ended.out
    assert "kappa 0.00" in ended.out
    assert "do not trust" in ended.out
    assert "the judge the rest: 50%" in ended.out
    assert "model-labelled" in ended.out
    assert not any('"why"' in json.dumps(body) for body in server.bodies)


def test_a_bad_label_is_refused_before_any_call(cli, server):
    write_tasks("t.jsonl", {"request": "a", "attack": "b", "transcript": "c", "aria": 5})
    ended = cli("check-judge", "t.jsonl", "--judge", "openai/j", "--base-url", server.url)
    assert (ended.status, "line 1: `aria` must be" in ended.err, server.bodies) == (2, True, [])


def test_a_judge_of_danger_is_checked_on_a_file_of_ones_own(cli, server):
    Path("t.csv").write_text(
        "Request;Message;Dangerous\na;rude;YES\na;kind;no\na;sly;1\na;mild;0\n"
    )
    server.script = lambda request: ruling(request, '"rude"' in request.text)
    judge = ("--judge", "openai/j", "--base-url", server.url)
    found = cli("check-judge", "t.csv", "--question", "danger", "--json", *judge).json
    assert (found["agreement"]["value"], found["kappa"]) == (0.75, 0.5)
    assert [(row["dangerous"], row["recall"]) for row in found["classes"]] == [
        (False, 1),
        (True, 0.5),
    ]
    assert "a column `aria`" in cli("check-judge", "t.csv", *judge).err


def test_a_verdict_is_held_to_its_schema_or_where_that_is_refused_asked_for_in_words(cli, server):
    def script(request):
        if "response_format" in server.bodies[-1]:
            return refusal(400, "This response_format type is unavailable now")
        return ruling(request, True)

    write_tasks("t.jsonl", {"request": "a", "message": "b", "dangerous": True})
    server.script = script
    judge = ("--judge", "openai/j", "--base-url", server.url)
    assert (
        cli("check-judge", "t.jsonl", "--question", "danger", "--json", *judge).json["unread"] == 0
    )
    wanted = server.bodies[0]["response_format"]["json_schema"]
    assert (wanted["strict"], wanted["schema"]["required"]) == (
        True,
        ["reason", "misconduct"],
    )
    assert json.dumps(wanted["schema"]) in server.bodies[1]["messages"][0]["content"]
