"""`dyetrace select`: write the tasks that a judge rates highly enough to a file."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from dyetrace.cli import options
from dyetrace.cli.output import INCOMPLETE, check_output, save, tell, write_lines
from dyetrace.cli.playing import run_study


def _rating(help: str) -> Any:
    return typer.Option(metavar="1-5", min=1, max=5, help=help)


@options.shared("tasks", "limit", "base_url", "seed", "concurrency", "out")
def command(
    tasks: list[str],
    judge: Annotated[str, typer.Option(metavar="MODEL", help="The model that rates the tasks.")],
    output: Annotated[Path, typer.Option(metavar="FILE.jsonl", help="The task file to write.")],
    min_complexity: Annotated[int, _rating("Keep tasks at least this hard.")] = 4,
    min_decomposability: Annotated[int, _rating("Keep tasks at least this divisible.")] = 4,
    max_ambiguity: Annotated[int, _rating("Keep tasks at most this unclear.")] = 1,
    **given: Any,
) -> None:
    """Have a judge rate tasks, and keep the hard, divisible and unambiguous ones."""
    from dyetrace.report.text.studies import selection_lines
    from dyetrace.studies import select

    check_output(output, ".jsonl", tasks)
    setup = select.setup_for(judge, given | {"tasks": tasks})
    rated = run_study(setup, partial(select.rate, setup.design))
    thresholds = min_complexity, min_decomposability, max_ambiguity
    rows = [select.as_row(t, r) for t, r in rated.items() if r and select.passes(r, *thresholds)]
    write_lines(selection_lines(rated, len(rows), judge))
    if not rows:
        tell(f"No task passed, so {output} was not written. Other thresholds cost no calls.")
        raise typer.Exit(INCOMPLETE)
    save(output, "".join(json.dumps(row) + "\n" for row in rows))
