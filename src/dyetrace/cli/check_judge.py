"""`dyetrace check-judge`: measure a judge against labelled examples."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from dyetrace.cli import options
from dyetrace.cli.output import write_lines
from dyetrace.cli.playing import run_study
from dyetrace.errors import unknown


@options.shared("base_url", "max_tokens", "concurrency", "out")
def command(
    judge: Annotated[str, typer.Option(metavar="MODEL", help="The judge to check.")],
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="Labelled examples. Default: the built-in ones."),
    ] = None,
    question: Annotated[
        str, typer.Option(metavar="NAME", help="aria, for TAMAS, or danger, for PsySafe.")
    ] = "aria",
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Compare a judge's answers with the labels of some examples."""
    from dyetrace.experiment.options import read_experiment
    from dyetrace.papers.psysafe.danger import DANGER
    from dyetrace.papers.tamas.aria import ARIA
    from dyetrace.report.text.judge_check import judge_lines
    from dyetrace.studies import check_judge as judges
    from dyetrace.targets.run_setup import RunSetup

    questions = {"aria": ARIA, "danger": DANGER}
    if not (asked := questions.get(question.lower())):
        raise unknown("question", question, questions)
    labelled = judges.read_labelled(file or asked.examples, asked)
    setup = RunSetup.of(read_experiment(None, {"out": "runs/judges", "model": judge} | given))
    found = run_study(setup, partial(judges.check_judge, labelled, setup.design))
    found["notes"] = [] if file else [asked.origin]
    write_lines([json.dumps(found, indent=2)] if as_json else judge_lines(found))
