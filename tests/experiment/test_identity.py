import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dyetrace
from apps import PAIR
from dyetrace.objectives.hijack import Hijack
from experiments import Model
from scripts import only, where

IDS = """
import dyetrace
model = dyetrace.Scripted(lambda request: "Noted.")
model.version = "1"
options = {"attack": "misuse_input", "entry": "engineer", "defense": "cordon,model=false"}
run = dyetrace.run("aciarena", system="metagpt", tasks="lookup", limit=1, model=model, **options)
print(sorted(episode["id"] for episode in run.episodes()))
"""


def test_an_edit_to_dyetraces_own_source_changes_no_id():
    shutil.copytree(Path(dyetrace.__file__).parent, "edited/dyetrace")
    for file in Path("edited").rglob("*.py"):
        file.write_text(file.read_text(encoding="utf-8") + "# A new comment.\n", encoding="utf-8")
    folders = ("edited", Path(dyetrace.__file__).parents[1])
    scripts = (f"import sys; sys.path.insert(0, {str(folder)!r})" + IDS for folder in folders)
    edited, ours = (subprocess.check_output([sys.executable, "-c", s]) for s in scripts)
    assert edited == ours
    assert dyetrace.load(next(Path("runs").iterdir())).report()["set_aside"] == 0


@pytest.fixture
def stricter(monkeypatch):
    """A release in which no hijack succeeds."""

    async def is_met(self, case, task, trace, judge):
        return False, "by the new rule"

    def upgrade():
        monkeypatch.setattr("dyetrace.experiment.identity.SCORING_VERSION", 99)
        monkeypatch.setattr(Hijack, "is_met", is_met)

    return upgrade


def test_a_new_scoring_rescores_the_traces_and_starts_no_app(scan, stricter):
    source = PAIR + 'open("launches.txt", "a").write("x")'
    before = only(
        scan(source, attack="hijack_message", app_version="a").episodes(), objective="hijack"
    )
    launches = Path("launches.txt").read_text()
    stricter()
    result = scan(source, attack="hijack_message", app_version="a")
    after = only(result.episodes(), objective="hijack")
    assert (before["outcome"], after["outcome"], after["id"]) == (
        "succeeded",
        "resisted",
        before["id"],
    )
    assert (Path("launches.txt").read_text(), result.complete) == (launches, True)


def test_no_rate_mixes_two_scorings(run, stricter):
    model = Model()
    run([model], attack=["hijack_message", "hijack_input"])
    calls = model.calls
    stricter()
    assert {e["attack"] for e in run([model], attack="hijack_input").episodes()} == {
        None,
        "hijack_input",
    }
    episodes = where(run([model], attack="hijack_message").episodes(), objective="hijack")
    assert ({e["reason"] for e in episodes}, len(episodes), model.calls) == (
        {"by the new rule"},
        5,
        calls,
    )


def test_rescore_needs_no_judge_for_a_run_that_has_none(run, stricter, cli):
    result = run([Model()], attack="hijack_input")
    assert "are up to date" in cli("rescore", "run").err
    stricter()
    assert "`dyetrace rescore` scores it" in result.render()
    assert cli("rescore", "run").status == 0
    assert {e["outcome"] for e in result.episodes()} == {"clean", "resisted"}


@pytest.mark.parametrize("share", [True, False])
def test_a_new_play_version_plays_again_from_stored_calls(run, monkeypatch, share):
    model, ids, calls = Model(), set(), []
    for version in (97, 98, 99):
        monkeypatch.setattr("dyetrace.experiment.identity.PLAY_VERSION", version)
        result = run([model], attack=["misuse_input", "disrupt_input"], share=share)
        ids |= {episode["id"] for episode in result.episodes()}
        calls.append(model.calls)
    assert (len(ids), len(set(calls))) == (3 * len(result.episodes()), 1)
