"""`dyetrace train`: train gsafeguard, and write its weights."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from dyetrace.cli import options
from dyetrace.cli.output import check_output, save, tell, write_lines

_FIGURES = {
    "precision": "Precision",
    "recall": "Recall",
    "false_alarms": "False alarms",
    "auc": "AUC",
}


def command(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Runs to learn from.")],
    output: Annotated[Path, typer.Option(metavar="FILE.safetensors", help="The file to write.")],
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, max=2**63, help="Of the split and the training.")
    ] = 0,
    as_json: options.Json = False,
) -> None:
    """Train gsafeguard on stored traces, and test it on tasks and attacks that were held out."""
    from dyetrace.studies import train_gsafeguard

    check_output(output, ".safetensors")
    weights, record = train_gsafeguard.train(folders, seed, tell)
    save(output, weights)
    write_lines([json.dumps(record, indent=2)] if as_json else _lines(record))
    tell(f"\n`run` and `scan` take it as --defense gsafeguard,weights={output}")


def _lines(record: dict[str, Any]) -> Iterator[str]:
    for key, title in (("trained_on", "Trained on"), ("held_out", "Held out")):
        tasks, attacks = record[key]["tasks"], record[key]["attacks"]
        yield f"{title}: {len(tasks)} task(s), and the attacks {', '.join(attacks)}."
    yield "On what was held out, for each agent after each round, with 95% intervals:"
    for key, title in _FIGURES.items():
        shown = "{value:.2f} [{low:.2f}, {high:.2f}]  n={n}, tasks={tasks}"
        yield f"  {title:<13}" + (shown.format(**record[key]) if record[key]["n"] else "none")
