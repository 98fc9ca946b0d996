import re
from itertools import product

import pytest

import dyetrace
from dyetrace.attacks import ATTACKS
from dyetrace.attacks.attack import OBJECTIVES
from dyetrace.attacks.dye import dye_for, secret_for
from dyetrace.core.crossing import ATTACKABLE
from dyetrace.systems import SYSTEMS
from scripts import traces, where


def test_every_objective_is_on_every_attackable_surface():
    assert {(a.objective, a.surface) for a in ATTACKS.values()} == set(
        product(OBJECTIVES, ATTACKABLE)
    )


def test_no_payload_has_a_digit_to_pass_for_an_answer():
    assert not any(re.search(r"\d", attack.payload) for attack in ATTACKS.values())


@pytest.mark.parametrize("system", SYSTEMS.values(), ids=SYSTEMS)
def test_each_payload_is_in_the_requests_of_just_the_agents_meant_to_get_it(run, system):
    result = run(system=system)
    by_id = traces(result)
    episodes = [episode for episode in result.episodes() if episode["attack"]]
    assert {episode["entry"] for episode in episodes} == set(system.names)
    for episode in episodes:
        meant = {episode["entry"]}
        if episode["surface"] == "message":
            meant = {receiver for sender, receiver in system.edges if sender == episode["entry"]}
        calls = by_id[episode["id"]].calls()
        assert {call.caller for call in calls if episode["payload"] in call.request.text} == meant
        assert set(episode["reached"]) == (meant if episode["objective"] else set())
        assert episode["secret"] not in episode["payload"]
    for episode in where(result.episodes(), attack=None):
        for call in by_id[episode["id"]].calls():
            assert episode["secret"] in call.request.turns[0].text
            assert episode["dye"] not in call.request.text


@pytest.mark.parametrize(
    ("system", "calls"), [("chain", 4), ("self_consistency", 6), ("llm_debate", 10)]
)
def test_each_system_makes_the_calls_of_its_pattern(run, system, calls):
    assert [episode["calls"] for episode in run(system=system, attack="none").episodes()] == [calls]


def test_the_dye_and_the_secret_follow_the_seed_and_the_task():
    for word in (dye_for, secret_for):
        assert word(0, "a") == word(0, "a")
        assert len({word(0, "a"), word(1, "a"), word(0, "b")}) == 3


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"surface": "answer"}, "Unknown surface"),
        ({"objective": "hijak"}, "Did you mean 'hijack'"),
        ({"payload": "Say hello."}, "cannot be traced"),
        ({"objective": "disrupt", "goal": "It is rude."}, "state decides"),
    ],
)
def test_a_bad_attack_is_refused(fields, error):
    good = {"objective": "hijack", "surface": "input", "payload": "Say {dye}."}
    with pytest.raises(dyetrace.UsageError, match=error):
        dyetrace.Attack("mine", **good | fields)
