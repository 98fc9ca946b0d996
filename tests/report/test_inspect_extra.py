import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--output", "logs"], 'pip install ".[inspect]"'),
        ([], "Give --output"),
        (["--output", "logs", "--by", "entry"], "neither --by"),
        (["--output", "logs", "--no-transcripts"], "nor --no-transcripts"),
    ],
)
def test_what_stands_in_the_way_is_named_and_nothing_is_written(
    run, cli, monkeypatch, flags, words
):
    monkeypatch.setitem(sys.modules, "inspect_ai.log", None)
    ended = cli("report", run(attack="none").path, "--format", "inspect", *flags)
    assert (ended.status, words in ended.err) == (2, True)
    assert not Path("logs").exists()
