import sys
from pathlib import Path

import pytest

from dyetrace import UsageError
from dyetrace.report.inspect_logs import write_logs
from dyetrace.runner.store import Reader


def test_without_the_extra_the_error_says_how_to_get_it_and_nothing_is_written(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "inspect_ai.log", None)
    with (
        Reader(run(attack="none").path) as store,
        pytest.raises(UsageError, match=r'pip install "\.\[inspect\]"'),
    ):
        write_logs(store, Path("logs"))
    assert not Path("logs").exists()
