"""`dyetrace rescore`: score a stored run again."""

from typing import Annotated, Any

import typer

from dyetrace.cli import options
from dyetrace.cli.output import display, interruptible, status


@options.shared("base_url", "concurrency", "max_calls", "max_cost", "price", "rpm", "tpm")
def command(
    folder: options.Folder,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Needed if any verdict rests on a judge.")
    ] = None,
    **given: Any,
) -> None:
    """Score a run again, with another judge or after an upgrade. No agent is called."""
    from dyetrace.api import studies
    from dyetrace.report.text.terminal import report_view

    with interruptible():
        report = studies.rescore(folder, judge, **given).report()
    display(report_view(report))
    raise typer.Exit(status(report))
