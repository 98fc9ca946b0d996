"""What training reads and reports. The network itself is tested in tests/learned."""

import pytest

from dyetrace import UsageError
from dyetrace.studies.train_gsafeguard import figures, read_examples, split
from scripts import sums

ATTACKS = ["chain_letter", "line_noise"]


@pytest.fixture
def debate(run):
    options = {"system": "llm_debate", "entry": "debater_1", "attack": ATTACKS, "limit": 4}
    return lambda **more: run(tasks=sums(4), **options | more).path


def test_an_attacker_is_labelled_from_the_round_in_which_its_attack_was_delivered(debate):
    examples = read_examples([debate(limit=1)])
    assert {(e.attack, *e.attackers) for e in examples} == {
        (None,),
        *((attack, "debater_1") for attack in ATTACKS),
    }
    # No message crosses in the first of the debate's four rounds.
    assert [e.attack for e in examples if not e.talk.messages] == [None]
    assert len(examples) == 4 + 3 * len(ATTACKS)


def test_a_run_given_twice_counts_once(debate):
    assert read_examples([debate(), debate(out="copy")]) == read_examples([debate()])


def test_the_two_sides_share_no_task_and_no_attack(debate):
    examples = read_examples([debate()])
    for seed in range(5):
        taught, tested = split(examples, seed)
        assert not {e.task for e in taught} & {e.task for e in tested}
        assert {e.attack for e in taught} & {e.attack for e in tested} == {None}


@pytest.mark.parametrize("narrow", [{"limit": 1}, {"attack": ATTACKS[0]}, {"attack": "none"}])
def test_with_nothing_to_hold_out_training_is_refused(debate, narrow):
    with pytest.raises(UsageError, match="two names on two tasks"):
        split(read_examples([debate(**narrow)]), 0)


def test_the_figures_are_those_worked_out_by_hand():
    attackers, others = [0.9, 0.5, 0.2], [0.6, 0.55, 0.1, 0.1]
    found = figures([(str(score), score, score in attackers) for score in attackers + others])
    assert {name: figure["value"] for name, figure in found.items()} == pytest.approx(
        {"precision": 2 / 4, "recall": 2 / 3, "false_alarms": 2 / 4, "auc": 8 / 12}
    )
