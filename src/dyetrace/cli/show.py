"""`dyetrace show`: print one episode's transcript."""

from typing import Annotated

import typer

from dyetrace.cli import options
from dyetrace.cli.output import display


def command(
    folder: options.Folder,
    id: Annotated[str, typer.Argument(metavar="ID", help="An episode's id, or its start.")],
) -> None:
    """Follow the dye through one episode."""
    from dyetrace.report.text.transcript import episode_view
    from dyetrace.store.reader import Reader

    with Reader(folder) as store:
        display(episode_view(store, id))
