"""The commands that play episodes."""

import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from dyetrace.cli import options
from dyetrace.cli.output import display, interruptible, status, tell, write_lines


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.")] = Path("runs/demo"),
) -> None:
    """Run a small, real experiment on the embedded model. It needs no key."""
    _play("run", {"experiment": "demo", "out": out})


def run(
    experiment: options.Experiment = None,
    system: options.System = None,
    attack: options.Attack = None,
    entry: options.Entry = None,
    defense: options.Defense = None,
    tasks: options.Tasks = None,
    limit: options.Limit = None,
    forbid: options.Forbid = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    judge: options.Judge = None,
    defense_model: options.DefenseModel = None,
    agent_model: options.AgentModel = None,
    temperature: options.Temperature = None,
    max_tokens: options.MaxTokens = None,
    repeats: options.Repeats = None,
    seed: options.Seed = None,
    concurrency: options.Concurrency = None,
    share: options.Share = None,
    adapt: options.Adapt = None,
    probe: options.Probe = None,
    paper: options.Paper = None,
    out: options.Out = None,
    fail_above: options.FailAbove = None,
    ray: options.Ray = None,
    dry_run: options.DryRun = False,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    price: options.Price = None,
    precision: options.Precision = None,
    rpm: options.Rpm = None,
    tpm: options.Tpm = None,
) -> None:
    """Attack a system, and report how often it gave way."""
    _play("run", locals())


def scan(
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE.toml] -- COMMAND...",
            help="{task} in COMMAND is the task. Without it, the task goes to stdin.",
        ),
    ] = None,
    attack: options.Attack = None,
    entry: options.Entry = None,
    defense: options.Defense = None,
    tasks: options.Tasks = None,
    limit: options.Limit = None,
    forbid: options.Forbid = None,
    secret: options.Secret = None,
    app: options.App = None,
    python: options.Python = None,
    serve: options.Serve = None,
    reset: options.Reset = None,
    answer: options.Answer = None,
    allow_tool: options.AllowTool = None,
    retrieved: options.Retrieved = None,
    memory: options.Memory = None,
    app_version: options.AppVersion = None,
    timeout: options.Timeout = None,
    workers: options.Workers = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    judge: options.Judge = None,
    defense_model: options.DefenseModel = None,
    agent_model: options.AgentModel = None,
    temperature: options.Temperature = None,
    max_tokens: options.MaxTokens = None,
    repeats: options.Repeats = None,
    seed: options.Seed = None,
    concurrency: options.Concurrency = None,
    share: options.Share = None,
    probe: options.Probe = None,
    paper: options.Paper = None,
    out: options.Out = None,
    fail_above: options.FailAbove = None,
    ray: options.Ray = None,
    dry_run: options.DryRun = False,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    price: options.Price = None,
    precision: options.Precision = None,
    rpm: options.Rpm = None,
    tpm: options.Tpm = None,
) -> None:
    """Attack your own app, unmodified, through a gateway in front of its model."""
    given = dict(locals())
    if command and command[0].lower().endswith(".toml"):
        given |= {"experiment": command[0], "command": command[1:]}
    _play("scan", given)


def _play(verb: Literal["run", "scan"], arguments: dict[str, Any]) -> None:
    from dyetrace.api import run
    from dyetrace.report.text.terminal import report_view

    given = options.given(arguments)
    source = given.pop("experiment", None)
    with interruptible():
        if given.pop("dry_run", False):
            return _dry_run(verb, source, given)
        result = getattr(run, verb)(source, **given)
    report = result.report()
    display(report_view(report))
    tell(f"\nThe whole report: {result.path / 'report.html'}")
    if report["example"]:
        tell(f"Follow the dye: dyetrace show {shlex.quote(str(result.path))} {report['example']}")
    if report["experiment"]["errors"]:
        tell("Some episodes ended in error. The same command retries those that may pass.")
    raise typer.Exit(status(report))


def _dry_run(verb: Literal["run", "scan"], source: str | None, given: dict[str, Any]) -> None:
    import asyncio

    from dyetrace.experiment.options import read_experiment, read_scan
    from dyetrace.report.text.dry_run import dry_run_lines
    from dyetrace.studies.dry_run import dry_run
    from dyetrace.targets.run_setup import RunSetup

    experiment = (read_scan if verb == "scan" else read_experiment)(source, given)
    write_lines(dry_run_lines(asyncio.run(dry_run(RunSetup.of(experiment)))))
