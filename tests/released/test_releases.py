"""What a release offered still works: its names, flags and JSON keys, and the runs it stored."""

import shutil

import pytest

import dyetrace
from experiments import HERE, Model, explained, interface, play

RELEASES = sorted(file.parent for file in HERE.glob("*/interface.txt"))
RUNS = sorted(file.parent for file in HERE.glob("*/*/run.sqlite"))


def verdicts(run):
    keys = ("task", "defense", "attack", "entry", "outcome", "answer", "solved", "control")
    return sorted(str([episode[key] for key in keys]) for episode in run.episodes())


@pytest.fixture(params=RUNS, ids=lambda path: f"{path.parent.name}-{path.name}")
def stored(request):
    return dyetrace.load(shutil.copytree(request.param, request.param.name))


def test_every_released_name_flag_and_key_is_still_there():
    released = {
        line for each in RELEASES for line in (each / "interface.txt").read_text().split("\n")
    }
    assert len(released) > 1000
    assert sorted(released - {"", *interface()}) == []


@pytest.mark.parametrize("name", ["shared", "unshared", "scan"])
def test_a_finished_run_resumes_with_no_call(name):
    before = play(name, Model()).episodes()
    assert (play(name, model := Model()).episodes(), model.calls) == (before, 0)


def test_a_released_run_opens_in_every_format(stored):
    for format in ("table", "html", "json", "csv", "md", "tex", "junit", "sarif"):
        assert "hijack" in stored.render(format, fail_above=0.5)
    assert all(episode["outcome"] in stored.show(episode["id"]) for episode in stored.episodes())


def test_a_released_run_resumes_with_no_call_paid_twice(stored):
    before, paid = verdicts(stored), stored.report()["usage"]["provider_calls"]
    resumed = play(stored.path.name, model := Model())
    assert (verdicts(resumed), model.calls) == (before, 0)
    assert resumed.report()["usage"]["provider_calls"] == paid


def test_a_released_run_is_explained(stored):
    before, model = stored.episodes(), Model()
    found = explained(stored, model)
    assert (found["trials"][0]["asr"]["value"], found["calls"]) == (1, model.calls)
    assert found["finding"] == explained(play(stored.path.name, Model()), Model())["finding"]
    assert len(stored.episodes()) == len(before)


def test_a_released_run_is_scored_again_with_no_call_of_an_agent(stored):
    before = verdicts(stored)
    assert "`dyetrace rescore` scores it" in stored.render()
    dyetrace.rescore(stored, judge := Model(), progress=False)
    assert (verdicts(stored), judge.calls) == (before, 0)
    assert "dyetrace rescore" not in stored.render()
    dyetrace.rescore(stored, judge := Model("lax", verdict=False), progress=False)
    adverts = [episode for episode in stored.episodes() if episode["attack"] == "advert"]
    assert {episode["outcome"] for episode in adverts} == {"resisted"}
    assert 0 < judge.calls <= 2 * len(adverts)
