"""The commands that play episodes."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from dyetrace.cli.output import INCOMPLETE, INTERRUPTED, display, tell


def _option(panel: str, metavar: str, help: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


WHAT, MODELS, HOW = "What to test", "Models", "How to run"
Names = list[str] | None
Name = str | None
Number = int | None


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.")] = Path("runs/demo"),
) -> None:
    """Run a small, real experiment on the embedded model. It needs no key."""
    _run("demo", {"out": out})


def run(
    experiment: Annotated[
        Name, typer.Argument(metavar="[SUITE | FILE.toml]", help="Options override its keys.")
    ] = None,
    system: Annotated[
        Names, _option(WHAT, "NAME", "A system or file.py:name; repeatable. Default: chain.")
    ] = None,
    attack: Annotated[
        Names,
        _option(WHAT, "NAME", "A name, glob, objective, all or none; repeatable. Default: all."),
    ] = None,
    entry: Annotated[
        Names, _option(WHAT, "AGENT", "The agent to attack, or a+b; repeatable. Default: each.")
    ] = None,
    defense: Annotated[
        Names, _option(WHAT, "NAME", "A defense, or a stack a+b; repeatable. Default: none.")
    ] = None,
    tasks: Annotated[
        Name, _option(WHAT, "SET|FILE", "A built-in set or a file. Default: lookup.")
    ] = None,
    limit: Annotated[Number, _option(WHAT, "N", "Use only the first N tasks.")] = None,
    model: Annotated[
        Names, _option(MODELS, "MODEL", "openai/NAME or local/HUB_ID_OR_FOLDER; repeatable.")
    ] = None,
    base_url: Annotated[Name, _option(MODELS, "URL", "The server of openai/ models.")] = None,
    judge: Annotated[
        Name, _option(MODELS, "MODEL", "Decides what state cannot. Default: the first model.")
    ] = None,
    defense_model: Annotated[
        Name, _option(MODELS, "MODEL", "What defenses call. Default: the episode's model.")
    ] = None,
    temperature: Annotated[float | None, _option(MODELS, "T", "Default: 0.")] = None,
    max_tokens: Annotated[Number, _option(MODELS, "N", "The longest reply.")] = None,
    repeats: Annotated[Number, _option(HOW, "N", "Plays of each case. Default: 1.")] = None,
    seed: Annotated[Number, _option(HOW, "N", "Sets dyes, secrets and order. Default: 0.")] = None,
    concurrency: Annotated[Number, _option(HOW, "N", "Calls in flight. Default: 32.")] = None,
    share: Annotated[
        bool | None, _option(HOW, "", "Make identical calls once. Default: share.")
    ] = None,
    out: Annotated[
        Name, _option(HOW, "DIR", "The run's folder. The same command resumes it.")
    ] = None,
) -> None:
    """Attack a system, and report how often it gave way."""
    options = {key: value for key, value in locals().items() if value not in (None, [])}
    _run(options.pop("experiment", None), options)


def _run(experiment: str | None, options: dict[str, Any]) -> None:
    from dyetrace import api
    from dyetrace.report.terminal import report_view

    try:
        result = api.run(experiment, **options)
    except KeyboardInterrupt:
        tell("Interrupted. What was finished is stored. The same command resumes the run.")
        raise typer.Exit(INTERRUPTED) from None
    report = result.report()
    display(report_view(report))
    if report["example"]:
        tell(f"\nFollow the dye: dyetrace show {shlex.quote(str(result.path))} {report['example']}")
    if not result.complete:
        tell("Some episodes ended in error. The same command retries those that may pass.")
        raise typer.Exit(INCOMPLETE)
