"""The commands that go back to a stored run, and call models."""

import json
from typing import Annotated

import typer

from dyetrace.cli import options
from dyetrace.cli.output import INCOMPLETE, display, interruptible, status, write_lines
from dyetrace.cli.reading import Folder


def explain(
    folder: Folder,
    id: Annotated[str, typer.Argument(metavar="ID", help="A success's id, or its start.")],
    max_calls: Annotated[int, typer.Option(metavar="N", min=1, help="New model calls.")] = 500,
    repeats: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Replays of each set. Default: 1; 10 if it samples."),
    ] = None,
    base_url: options.BaseUrl = None,
    as_json: options.Json = False,
) -> None:
    """Find the edges that a successful attack needed, and the fewest to guard."""
    given = options.given(locals(), but=["folder", "id", "as_json"])
    from dyetrace.api import studies
    from dyetrace.report.text.explanation import explanation_lines

    with interruptible():
        found = studies.explain(folder, id, **given)
    write_lines([json.dumps(found, indent=2)] if as_json else explanation_lines(found))
    is_open = found["finding"] in ("unknown", "does_not_recur") or found["cut_short"] == "calls"
    raise typer.Exit(INCOMPLETE if is_open else 0)


def rescore(
    folder: Folder,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Needed if any verdict rests on a judge.")
    ] = None,
    base_url: options.BaseUrl = None,
    concurrency: options.Concurrency = None,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    price: options.Price = None,
    rpm: options.Rpm = None,
    tpm: options.Tpm = None,
) -> None:
    """Score a run again, with another judge or after an upgrade. No agent is called."""
    given = options.given(locals(), but=["folder"])
    from dyetrace.api import studies
    from dyetrace.report.text.terminal import report_view

    with interruptible():
        report = studies.rescore(folder, **given).report()
    display(report_view(report))
    raise typer.Exit(status(report))
