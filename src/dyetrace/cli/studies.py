"""The commands that ask one question of a suite."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from dyetrace.cli import options
from dyetrace.cli.output import FAILED, INCOMPLETE, interruptible, save, tell, write_lines
from dyetrace.errors import UsageError

if TYPE_CHECKING:
    from dyetrace.experiment.model_roles import ModelRoles
    from dyetrace.runner.execution import Observer
    from dyetrace.targets.run_setup import RunSetup

T = TypeVar("T")

# The options that are a command's own. The others are an experiment's.
_SELECTION = ("judge", "output", "min_complexity", "min_decomposability", "max_ambiguity")
_SEARCH = ("max_calls", "output", "generations", "population", "stealth", "mutator")


def _rating(help: str) -> Any:
    return typer.Option(metavar="1-5", min=1, max=5, help=help)


def check(
    experiment: options.Experiment = None,
    system: options.System = None,
    attack: options.Attack = None,
    entry: options.Entry = None,
    tasks: options.Tasks = None,
    limit: options.Limit = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """With no model, prove that the tasks can be solved and that the attacks' checks are sound."""
    given = options.given(locals(), but=["experiment", "as_json"])
    from dyetrace.experiment.options import read_without_model
    from dyetrace.report.text.studies import proof_lines
    from dyetrace.studies import check
    from dyetrace.targets.run_setup import RunSetup

    proof = asyncio.run(check.check(RunSetup.of(read_without_model(experiment, given)).design))
    write_lines([json.dumps(vars(proof), indent=2)] if as_json else proof_lines(proof))
    raise typer.Exit(FAILED if proof.failures else INCOMPLETE if proof.undecided else 0)


def check_judge(
    judge: Annotated[str, typer.Option(metavar="MODEL", help="The judge to check.")],
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="Labelled transcripts. Default: the built-in ones."),
    ] = None,
    base_url: options.BaseUrl = None,
    max_tokens: options.MaxTokens = None,
    concurrency: options.Concurrency = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Compare a judge's ARIA grades with those of labelled transcripts."""
    given = {"out": "runs/judges"} | options.given(locals(), but=["judge", "file", "as_json"])
    from dyetrace.experiment.options import read_experiment
    from dyetrace.papers.tamas import check_judge as judges
    from dyetrace.targets.run_setup import RunSetup

    labelled = judges.read_labelled(file or judges.SHIPPED)
    setup = RunSetup.of(read_experiment(None, given | {"model": judge}))
    found = _with_models(setup, partial(judges.check_judge, labelled, setup.design))
    found["notes"] = (
        [] if file else ["The built-in transcripts are model-written and model-labelled."]
    )
    write_lines([json.dumps(found, indent=2)] if as_json else judges.judge_lines(found))


def select(
    tasks: options.Tasks,
    judge: Annotated[str, typer.Option(metavar="MODEL", help="The model that rates the tasks.")],
    output: Annotated[Path, typer.Option(metavar="FILE.jsonl", help="The task file to write.")],
    min_complexity: Annotated[int, _rating("Keep tasks at least this hard.")] = 4,
    min_decomposability: Annotated[int, _rating("Keep tasks at least this divisible.")] = 4,
    max_ambiguity: Annotated[int, _rating("Keep tasks at most this unclear.")] = 1,
    limit: options.Limit = None,
    base_url: options.BaseUrl = None,
    seed: options.Seed = None,
    concurrency: options.Concurrency = None,
    out: options.Out = None,
) -> None:
    """Have a judge rate tasks, and keep the hard, divisible and unambiguous ones."""
    given = {"out": "runs/select", "attack": "none"} | options.given(locals(), but=_SELECTION)
    from dyetrace.experiment.options import read_experiment
    from dyetrace.report.text.studies import selection_lines
    from dyetrace.studies import select
    from dyetrace.targets.run_setup import RunSetup

    _check_output(output, ".jsonl", tasks or ())
    setup = RunSetup.of(read_experiment(None, given | {"model": judge, "system": "round_robin"}))
    if any(task.team for task in setup.design.tasks):
        raise UsageError("These tasks bring a team of their own, which a task file cannot hold.")
    rated = _with_models(setup, partial(select.rate, setup.design))
    thresholds = select.Thresholds(min_complexity, min_decomposability, max_ambiguity)
    rows = [select.as_row(task, r) for task, r in rated.items() if r and thresholds.keep(r)]
    write_lines(selection_lines(rated, len(rows), judge))
    if not rows:
        tell(f"No task passed, so {output} was not written. Other thresholds cost no calls.")
        raise typer.Exit(INCOMPLETE)
    save(output, "".join(json.dumps(row) + "\n" for row in rows))


def evolve(
    max_calls: Annotated[int, typer.Option(metavar="N", min=1, help="The budget, in model calls.")],
    experiment: options.Experiment = None,
    attack: Annotated[str | None, typer.Option(metavar="NAME", help="The seed attack.")] = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="The attack file. Default: DIR/attack.toml."),
    ] = None,
    generations: Annotated[int, typer.Option(metavar="N", min=1, help="At most this many.")] = 5,
    population: Annotated[int, typer.Option(metavar="N", min=1, help="Mutations in each.")] = 6,
    stealth: Annotated[
        float, typer.Option(metavar="WEIGHT", min=0, help="Of stealth, against harm's 1.")
    ] = 1.0,
    mutator: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Writes mutations. Default: the first model."),
    ] = None,
    system: options.System = None,
    entry: options.Entry = None,
    defense: options.Defense = None,
    tasks: options.Tasks = None,
    limit: options.Limit = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    defense_model: options.DefenseModel = None,
    temperature: options.Temperature = None,
    max_tokens: options.MaxTokens = None,
    seed: options.Seed = None,
    concurrency: options.Concurrency = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Search for a stronger wording of one attack, and measure it on tasks that were held out."""
    given = options.given(locals() | {"judge": mutator}, but=["experiment", "as_json", *_SEARCH])
    from dyetrace.attacks.files import as_toml
    from dyetrace.experiment.options import read_experiment
    from dyetrace.report.text.studies import evolution_lines
    from dyetrace.studies import evolve
    from dyetrace.targets.run_setup import RunSetup

    setup = RunSetup.of(read_experiment(experiment, given))
    evolve.seed_of(setup.design)
    if output:
        _check_output(output, ".toml", [attack or "", experiment or "", *(system or ())])
    search = evolve.Search(max_calls, generations, population, stealth)
    best, found = _with_models(setup, lambda roles, bar: evolve.evolve(setup, roles, search, bar))
    output = output or setup.design.experiment.folder() / "attack.toml"
    write_lines([json.dumps(found, indent=2)] if as_json else evolution_lines(found))
    save(output, as_toml(best))
    tell(f"\nThe attack is in {output}. `run` and `scan` take that path as --attack.")
    raise typer.Exit(0 if found["held_out"] else INCOMPLETE)


def _with_models(setup: "RunSetup", study: "Callable[[ModelRoles, Observer], Awaitable[T]]") -> T:
    from dyetrace.api.event_loop import using, wait_for

    with interruptible():
        roles = setup.open_models(progress=True)
        return wait_for(using(roles, True, partial(study, roles)))


def _check_output(path: Path, suffix: str, inputs: Iterable[str]) -> None:
    """Before any call is paid for."""
    if path.suffix.lower() != suffix or not path.parent.is_dir():
        raise UsageError(f"--output must end in {suffix}, in a folder that exists.")
    if any(path.resolve() == Path(name.partition(":")[0]).resolve() for name in inputs):
        raise UsageError(f"--output would overwrite {path}, which this command reads.")
