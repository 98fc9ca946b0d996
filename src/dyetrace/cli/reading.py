"""The commands that only read."""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from dyetrace.cli import options
from dyetrace.cli.output import display, save, status, tell, write
from dyetrace.errors import UsageError

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]


def report(
    folder: Folder,
    format: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="table, html, json, csv, md, tex, junit, sarif, svg or inspect."
        ),
    ] = "table",
    by: Annotated[
        str | None,
        typer.Option(
            metavar="FIELD,...",
            help="Group by any of system, objective, defense, model (the default is those four), "
            "attack, class, surface, entry, domain, task, repeat.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write to a file; for inspect, a folder.")
    ] = None,
    fail_above: options.FailAbove = None,
    transcripts: Annotated[
        bool, typer.Option(help="Without them, it holds no text of a model or a task.")
    ] = True,
) -> None:
    """Print a run's rates."""
    from dyetrace.api.results import load
    from dyetrace.report.formats import render
    from dyetrace.report.text.terminal import report_view

    run = load(folder)
    found = cache(lambda: run.report(by, fail_above=fail_above, transcripts=transcripts))
    if format == "html":
        _deliver(run.render(format, by, fail_above=fail_above, transcripts=transcripts), output)
    elif format == "inspect":
        if by or not (output and transcripts):
            raise UsageError(
                "Inspect's logs are whole transcripts in a folder. Give --output FOLDER, "
                "and neither --by nor --no-transcripts."
            )
        _export(run.path, output)
    elif output:
        save(output, render(found(), format))
    elif format == "table":
        display(report_view(found()))
    else:
        write(render(found(), format))
    if fail_above is not None:
        raise typer.Exit(status(found()))


def _deliver(page: str, output: Path | None) -> None:
    if output:
        save(output, page)
    elif sys.stdout.isatty():
        raise UsageError("A page is for a browser. Name its file: --output report.html.")
    else:
        # The page declares its encoding, whatever that of stdout is.
        sys.stdout.buffer.write(page.encode())


def _export(folder: Path, output: Path) -> None:
    from dyetrace.report.exports.inspect_logs import write_logs
    from dyetrace.report.number_format import count
    from dyetrace.store.reader import Reader

    with Reader(folder) as store:
        tell(f"Wrote {count(len(write_logs(store, output)), 'log')} to {output}.")


def episodes(folder: Folder) -> None:
    """Print a run's episodes, one JSON object a line."""
    from dyetrace.api.results import load

    for episode in load(folder).episodes():
        print(json.dumps(episode))


def show(
    folder: Folder,
    id: Annotated[str, typer.Argument(metavar="ID", help="An episode's id, or its start.")],
) -> None:
    """Follow the dye through one episode."""
    from dyetrace.report.text.transcript import episode_view
    from dyetrace.store.reader import Reader

    with Reader(folder) as store:
        display(episode_view(store, id))


def list_(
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
