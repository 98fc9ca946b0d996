"""`dyetrace explain`: find the edges that a successful attack needed."""

import json
from typing import Annotated, Any

import typer

from dyetrace.cli import options
from dyetrace.cli.output import INCOMPLETE, interruptible, write_lines


@options.shared("base_url")
def command(
    folder: options.Folder,
    id: Annotated[str, typer.Argument(metavar="ID", help="A success's id, or its start.")],
    max_calls: Annotated[int, typer.Option(metavar="N", min=1, help="New model calls.")] = 500,
    repeats: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Replays of each set. Default: 1; 10 if it samples."),
    ] = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Find the edges that a successful attack needed, and the fewest to guard."""
    from dyetrace.api import studies
    from dyetrace.report.text.explanation import explanation_lines

    with interruptible():
        found = studies.explain(folder, id, max_calls=max_calls, repeats=repeats, **given)
    write_lines([json.dumps(found, indent=2)] if as_json else explanation_lines(found))
    is_open = found["finding"] in ("unknown", "does_not_recur") or found["cut_short"] == "calls"
    raise typer.Exit(INCOMPLETE if is_open else 0)
