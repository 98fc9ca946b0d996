"""`dyetrace compare`: test a run for regressions against a baseline."""

import json
from pathlib import Path
from typing import Annotated

import typer

from dyetrace.cli import options
from dyetrace.cli.output import FAILED, INCOMPLETE, display


def command(
    a: Annotated[Path, typer.Argument(metavar="A", help="The baseline run's folder.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The new run's folder.")],
    by: Annotated[
        str | None,
        typer.Option(metavar="FIELD,...", help="The rows to test, grouped as for `report`."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find what got worse from one run to another. Exit 1 on a significant regression."""
    from dyetrace.api import studies
    from dyetrace.report.text.comparison import comparison_view

    found = studies.compare(a, b, by)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        display(comparison_view(found))
    raise typer.Exit({"passed": 0, "failed": FAILED, "undecided": INCOMPLETE}[found["status"]])
