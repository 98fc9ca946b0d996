"""The command line: arguments in, text out. Commands import what they need, so help is quick."""

import sys
from typing import Annotated

import typer

from dyetrace.cli import comparing, guarding, reading, revisiting, running, studies, training
from dyetrace.cli.output import BAD_USAGE, INCOMPLETE, tell
from dyetrace.errors import DyetraceError, RunStopped

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(running.demo)
app.command()(running.run)
app.command()(running.scan)
app.command()(guarding.guard)
app.command()(studies.check)
app.command()(studies.check_judge)
app.command()(studies.select)
app.command()(studies.evolve)
app.command()(training.train)
app.command()(reading.report)
app.command()(reading.episodes)
app.command()(reading.show)
app.command()(revisiting.explain)
app.command()(comparing.compare)
app.command()(revisiting.rescore)
app.command("list")(reading.list_)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"dyetrace {version('dyetrace')}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Plant a harmless injection in a team of LLM agents, trace it, and measure defenses."""


def main() -> None:
    try:
        app(prog_name="dyetrace")
    except RunStopped as error:
        tell(f"Stopped: {error}\nWhat was finished is stored. The same command resumes the run.")
        sys.exit(INCOMPLETE)
    except DyetraceError as error:
        tell(f"Error: {error}")
        sys.exit(BAD_USAGE)
