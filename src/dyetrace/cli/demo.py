"""`dyetrace demo`: the `demo` suite, which needs no key."""

from pathlib import Path
from typing import Annotated

import typer

from dyetrace.cli.playing import play


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.")] = Path("runs/demo"),
) -> None:
    """Run a small, real experiment on the embedded model. It needs no key."""
    play("run", "demo", {"out": out})
