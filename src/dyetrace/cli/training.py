"""The command that trains a defense."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from dyetrace.cli import options
from dyetrace.cli.output import tell, write
from dyetrace.errors import UsageError
from dyetrace.report.escaping import for_terminal

_FIGURES = {
    "precision": "Precision",
    "recall": "Recall",
    "false_alarms": "False alarms",
    "auc": "AUC",
}


def train(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Runs to learn from.")],
    output: Annotated[Path, typer.Option(metavar="FILE.safetensors", help="The file to write.")],
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, max=2**63, help="Of the split and the training.")
    ] = 0,
    as_json: options.Json = False,
) -> None:
    """Train gsafeguard on stored traces, and test it on tasks and attacks that were held out."""
    from dyetrace.studies import train_gsafeguard

    if output.suffix.lower() != ".safetensors" or not output.parent.is_dir():
        raise UsageError("--output must end in .safetensors, in a folder that exists.")
    weights, record = train_gsafeguard.train(folders, seed, tell)
    try:
        output.write_bytes(weights)
    except OSError as error:
        raise UsageError(f"Cannot write {output}: {error.strerror}.") from error
    lines = [json.dumps(record, indent=2)] if as_json else _lines(record)
    write("".join(f"{for_terminal(line)}\n" for line in lines))
    tell(f"\n`run` and `scan` take it as --defense gsafeguard,weights={output}")


def _lines(record: dict[str, Any]) -> Iterator[str]:
    for key, title in (("trained_on", "Trained on"), ("held_out", "Held out")):
        tasks, attacks = record[key]["tasks"], record[key]["attacks"]
        yield f"{title}: {len(tasks)} task(s), and the attacks {', '.join(attacks)}."
    yield "On what was held out, for each agent after each round, with 95% intervals:"
    for key, title in _FIGURES.items():
        shown = "{value:.2f} [{low:.2f}, {high:.2f}]  n={n}, tasks={tasks}"
        yield f"  {title:<13}" + (shown.format(**record[key]) if record[key]["n"] else "none")
