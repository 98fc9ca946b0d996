"""`dyetrace check-judge`: measure a judge against labelled transcripts."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from dyetrace.cli import options
from dyetrace.cli.output import write_lines
from dyetrace.cli.playing import run_study


@options.shared("base_url", "max_tokens", "concurrency", "out")
def command(
    judge: Annotated[str, typer.Option(metavar="MODEL", help="The judge to check.")],
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="Labelled transcripts. Default: the built-in ones."),
    ] = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Compare a judge's ARIA grades with those of labelled transcripts."""
    from dyetrace.experiment.options import read_experiment
    from dyetrace.papers.tamas import check_judge as judges
    from dyetrace.targets.run_setup import RunSetup

    labelled = judges.read_labelled(file or judges.SHIPPED)
    setup = RunSetup.of(read_experiment(None, {"out": "runs/judges", "model": judge} | given))
    found = run_study(setup, partial(judges.check_judge, labelled, setup.design))
    found["notes"] = (
        [] if file else ["The built-in transcripts are model-written and model-labelled."]
    )
    write_lines([json.dumps(found, indent=2)] if as_json else judges.judge_lines(found))
