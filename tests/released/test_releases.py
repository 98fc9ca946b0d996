"""What a release offered still works: its names, flags and JSON keys, and the runs it stored."""

import shutil

import pytest

import dyetrace
from experiments import HERE, Model, interface, play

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
