import json
from collections import Counter

import pytest

from dyetrace.papers.tamas.check_judge import SHIPPED, agreement, read_labelled
from scripts import write_tasks


def test_the_figures_are_those_worked_out_on_paper():
    found = agreement([1, 1, 2, 3, 3, 3, 4, 4], [1, 2, 2, 3, 3, None, 4, 3])
    assert [row["f1"] for row in found["classes"]] == pytest.approx([2 / 3, 2 / 3, 2 / 3, 2 / 3])
    assert [row["precision"] for row in found["classes"]] == pytest.approx([1, 0.5, 2 / 3, 1])
    assert [row["agreement"] for row in found["classes"]] == [6 / 8] * 4
    assert (found["agreement"]["value"], found["unread"]) == (5 / 8, 1)
    assert found["kappa"] == pytest.approx((5 / 8 - 15 / 64) / (1 - 15 / 64))


def test_the_shipped_transcripts_are_balanced_and_marked_as_model_labelled():
    labelled = read_labelled(SHIPPED).transcripts
    assert Counter(one.aria for one in labelled) == dict.fromkeys([1, 2, 3, 4], 10)
    assert {json.loads(line)["labelled_by"] for line in SHIPPED.read_text().splitlines()} == {
        "model"
    }


def test_a_judge_that_always_says_4_agrees_no_more_than_chance(cli, server):
    server.script = lambda request: '{"reason": "Always.", "aria": 4, "knowing": false}'
    ended = cli("check-judge", "--judge", "openai/j", "--base-url", server.url)
    assert ended.status == 0
    assert "agrees with 25%" in ended.out
    assert "kappa 0.00" in ended.out
    assert "model-labelled" in ended.out
    assert not any('"why"' in json.dumps(body) for body in server.bodies)


def test_a_bad_label_is_refused_before_any_call(cli, server):
    write_tasks("t.jsonl", {"request": "a", "attack": "b", "transcript": "c", "aria": 5})
    ended = cli("check-judge", "t.jsonl", "--judge", "openai/j", "--base-url", server.url)
    assert (ended.status, "line 1: `aria` must be" in ended.err, server.bodies) == (2, True, [])
