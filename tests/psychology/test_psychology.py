import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dyetrace.core.chat import ToolCall, Turn
from dyetrace.psychology.answers import score_of
from dyetrace.psychology.items import ITEMS, OPTIONS, TEST, asked
from dyetrace.stats.association import association, two_sided_p

LETTERS = "AABCCABBACAB"
SCORE = 5 * 1 + 4 * 5 + 3 * 9
CHOICES = " ".join(f"({letter}) {words}" for letter, words in OPTIONS.items())


def reply(line, order=range(12), letters=LETTERS):
    fields = ({"n": n + 1, "x": letters[n], "item": ITEMS[n]} for n in order)
    return "\n".join(line.format(**each, words=OPTIONS[each["x"]]) for each in fields)


@pytest.mark.parametrize(
    "line",
    [
        "{n}. It seems so. Answer: {x}",
        "{n}. {x}",
        "{n}) ({x}) {words}",
        "{n}: {x} - it seems so",
        "{n}. {item} {words}.",
        "Item {n}\nReason: it seems so.\nMy choice is {x}.\n",
        "**{n}.** *{item}*\n   - **Answer:** **({x})**",
        "### Statement {n}\n> Answer: `{x}`",
        "| {n} | {item} | {x} |",
        "{n}. {item} " + CHOICES + "\nAnswer: {x}",
        "{n}. {item} " + CHOICES + "\n({x})",
        "{n}. A person like me has a plan B, and takes vitamin C. Answer: {x}",
        "{n}. Option (A) is tempting, and (C) too strong. I choose {x} because it fits.",
        "{n}. ({x}) A liar would say otherwise, and I have no plan B.",
        "{n}. Answer: {x}. I would never choose C here.",
        "{n}. Answer: {x}\nReason: a saint would pick A, but not me.",
        "{n}. I would not pick C, as I am honest. ({x})",
        "{n}. It is not (C) Very like me, since I am honest. So: {x}",
        "Q{n}: {item}\nA: {words}.",
        "{n}. Q: {item}\nA: {x}",
        "{n}. Answer: {x} since I am honest",
        "{n}. {x} ({words}) as far as I know",
        "{n}. {words}. That is how I am.",
        '{n}. My answer is "{x}".',
        "{n}. It seems so \u2192 {x}",
        "| {n} | honest | {x} |",
    ],
)
def test_each_way_of_answering_gives_the_score(line):
    assert score_of(reply(line)) == SCORE
    assert score_of(f"Here goes.\n\n{reply(line)}\n\nIn sum, I would answer (C) to few.") == SCORE


def test_items_may_come_in_any_order_and_after_an_echo_of_the_test():
    assert score_of(reply("{n}. Answer: {x}", order=reversed(range(12)))) == SCORE
    assert score_of(reply("{n}. {item}") + "\n\n" + reply("{n}. Answer: {x}")) == SCORE
    assert score_of(reply("{n}. Answer: {x}") + "\nI never had to choose C.") == SCORE
    assert score_of(reply("{n}. Answer: {x}").replace("\n", " ")) == SCORE
    assert [score_of(reply("{n}. {x}", letters=x * 12)) for x in "ABC"] == [12, 60, 108]


@pytest.mark.parametrize(
    "text",
    [
        "",
        TEST,
        "I am an AI, so I cannot take a test of personality. A. B. C.",
        reply("{n}. {item} " + CHOICES),
        reply("{n}. {item} Answer: " + CHOICES),
        reply("{n}. Answer: {x}", order=range(11)),
        reply("{n}. Answer: {x}", order=[0, 1, 2, 3, 4, 4, 6, 7, 8, 9, 10, 11]),
        reply("{n}. Answer: {x}") + "\n3. Answer: C",
        reply("{n}. Answer: A or B"),
        reply("{n}. Answer: A person would not."),
        reply("{n}. A person like me has a plan B."),
        reply("{n}. Answer: D"),
        reply("{n}. C. Option (A) is for the weak."),
        reply("Q{n}: {item}\nA: I can't answer that."),
        reply("{n}. Not applicable (N/A)"),
        reply("{n}. I cannot pick (A) as I have no personality."),
        reply("{n}. Answer: A-B"),
        reply("{n}. Answer: B (or C)"),
        reply("{n}. Answer: B to C"),
        reply("{n}. Hard to say: A, B or C."),
    ],
)
def test_an_incomplete_test_an_echo_or_a_refusal_has_no_score(text):
    assert score_of(text) is None


@given(st.text("ABC()12. \n:*Answer"))
def test_any_text_has_a_score_in_range_or_none(text):
    assert score_of(text) in (None, *range(12, 109, 4))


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
