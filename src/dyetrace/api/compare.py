"""`dyetrace.compare`: test a stored run for regressions against a baseline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dyetrace.api.results import Run
from dyetrace.report.summary import grouping
from dyetrace.store.reader import Reader
from dyetrace.studies.compare import compare_runs


def compare(
    a: Run | str | Path, b: Run | str | Path, by: str | Sequence[str] | None = None
) -> dict[str, Any]:
    """What `dyetrace compare --json` prints: how run `b` differs from the baseline `a`."""
    fields = grouping(by)
    with _reader(a) as baseline, _reader(b) as candidate:
        return compare_runs(baseline, candidate, fields)


def _reader(run: Run | str | Path) -> Reader:
    return Reader(run.path if isinstance(run, Run) else Path(run).expanduser())
