"""`dyetrace list`: print the catalogue of one kind."""

import json
from typing import Annotated

import typer

from dyetrace.cli import options
from dyetrace.cli.output import display


def command(
    kind: Annotated[str, typer.Argument(metavar="systems|attacks|defenses|tasks|suites")],
    as_json: options.Json = False,
) -> None:
    """List what there is to choose from."""
    from dyetrace.report.text.listing import listing, listing_view

    entries = listing(kind)
    if as_json:
        print(json.dumps(entries, indent=2))
    else:
        display(listing_view(entries))
