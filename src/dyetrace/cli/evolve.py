"""`dyetrace evolve`: search for a stronger payload, and write it to an attack file."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from dyetrace.cli import options
from dyetrace.cli.output import INCOMPLETE, check_output, save, tell, write_lines
from dyetrace.cli.playing import run_study


@options.shared(
    *("system", "entry", "defense", "tasks", "limit"),
    *("model", "base_url", "defense_model", "temperature", "max_tokens"),
    *("seed", "concurrency", "out"),
)
def command(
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
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Search for a stronger wording of one attack, and measure it on tasks that were held out."""
    from dyetrace.attacks.files import as_toml
    from dyetrace.experiment.options import read_experiment
    from dyetrace.report.text.studies import evolution_lines
    from dyetrace.studies import evolve
    from dyetrace.targets.run_setup import RunSetup

    setup = RunSetup.of(read_experiment(experiment, given | {"attack": attack, "judge": mutator}))
    evolve.seed_of(setup.design)
    if output:
        check_output(output, ".toml", [attack or "", experiment or "", *given.get("system", ())])
    search = evolve.Search(max_calls, generations, population, stealth)
    best, found = run_study(setup, lambda roles, bar: evolve.evolve(setup, roles, search, bar))
    output = output or setup.design.experiment.folder() / "attack.toml"
    write_lines([json.dumps(found, indent=2)] if as_json else evolution_lines(found))
    save(output, as_toml(best))
    tell(f"\nThe attack is in {output}. `run` and `scan` take that path as --attack.")
    raise typer.Exit(0 if found["held_out"] else INCOMPLETE)
