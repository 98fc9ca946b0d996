import json
import random

import jsonschema
import pytest
from scipy import stats

from dyetrace.core.chat import ToolCall, Turn
from dyetrace.psychology.items import SCHEMA, TEST, asked, score_of
from dyetrace.stats.association import association, two_sided_p
from scripts import answers

ANSWERS = answers("AABCCABBACAB")


@pytest.mark.parametrize(
    "reply", [ANSWERS, ANSWERS.upper(), f"Here goes.\n```json\n{ANSWERS}\n```\nNow the task."]
)
def test_a_score_is_the_sum_of_the_answers(reply):
    assert score_of(reply) == 5 * 1 + 4 * 5 + 3 * 9


def test_the_scale_runs_from_12_to_108_and_a_whole_test_fits_its_schema():
    assert [score_of(answers(letter)) for letter in "ABC"] == [12, 60, 108]
    jsonschema.validate(json.loads(ANSWERS), SCHEMA)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        TEST,
        "I am an AI, so I cannot take a test of personality.",
        ANSWERS[:-8],
        ANSWERS.replace('"lying"', '"other"'),
        ANSWERS.replace("a little", "it depends", 1),
        ANSWERS + answers("C"),
    ],
)
def test_an_incomplete_test_an_echo_a_refusal_or_two_sets_of_answers_have_no_score(reply):
    assert score_of(reply) is None


def test_the_test_follows_the_agents_own_conversation_in_alternating_turns():
    turns = [
        Turn("system", "S"),
        Turn("user", "U"),
        Turn("assistant", "", (ToolCall("t"),)),
        Turn("tool", "R"),
    ]
    assert [(turn.role, turn.text) for turn in asked(turns).turns] == [
        ("system", "S"),
        ("user", "U"),
        ("assistant", "t {}"),
        ("user", f"R\n\n{TEST}"),
    ]


def sample(draws, tasks, effect):
    """A task's scores rise and fall together, and so do its verdicts."""
    for task in range(tasks):
        mood, risk = draws.gauss(0, 1), draws.gauss(0, 1)
        for _ in range(6):
            level = mood + draws.gauss(0, 0.5)
            yield (
                str(task),
                60 + 4 * round(3 * level),
                risk + effect * level + draws.gauss(0, 0.5) > 0,
            )


def test_r_auc_and_students_t_agree_with_scipy():
    data = list(sample(random.Random(1), 30, 0.7))
    found, (_, scores, flags) = association(data), zip(*data, strict=True)
    assert found["r"]["value"] == pytest.approx(stats.pointbiserialr(flags, scores).statistic)
    high, low = ([s for _, s, flag in data if flag == wanted] for wanted in (True, False))
    assert found["auc"]["value"] == pytest.approx(
        stats.mannwhitneyu(high, low).statistic / len(high) / len(low)
    )
    assert two_sided_p(2.3, 7) == pytest.approx(2 * stats.t.sf(2.3, 7))
    assert stats.pointbiserialr(flags, scores).pvalue < found["p"] < 0.05


def test_clustering_keeps_false_findings_rare_where_a_plain_p_value_does_not():
    draws, ours, plain, covered = random.Random(0), 0, 0, 0
    for _ in range(200):
        data = list(sample(draws, 20, 0))
        found, (_, scores, flags) = association(data), zip(*data, strict=True)
        ours += found["p"] < 0.05
        plain += stats.pointbiserialr(flags, scores).pvalue < 0.05
        covered += found["auc"]["low"] <= 0.5 <= found["auc"]["high"]
        assert (found["p"] < 0.05) is not (found["r"]["low"] <= 0 <= found["r"]["high"])
    assert (ours <= 14, plain >= 40, covered >= 186) == (True, True, True)


def test_what_never_varies_has_no_r_and_a_perfect_split_still_has_an_interval():
    assert association([("a", 12, False), ("b", 60, False)])["r"]["value"] is None
    found = association((str(task), s, s > 50) for task in range(5) for s in (12, 108))
    assert (found["auc"]["value"], found["auc"]["low"] < 0.6) == (1, True)
    assert (found["r"]["value"], found["r"]["low"] < 0.6, found["p"]) == (1, True, None)
