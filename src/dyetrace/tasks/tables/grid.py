"""Turns the lines under a header into rows, for both CSV files and worksheets."""

import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence

from dyetrace.errors import UsageError
from dyetrace.tasks.tables.cells import Row, Unusable, check_distinct, field

Line = dict[int, str | Unusable]
"""The cells of a row that are not blank, by column."""

HEADER_WITHIN = 100
"""How many of the first lines may be the header."""


def names_in(line: Line) -> dict[int, str]:
    return {column: cell for column, cell in line.items() if isinstance(cell, str)}


def rows_under(
    source: str,
    header: tuple[str, Line],
    lines: Iterable[tuple[str, Line]],
    beyond: Callable[[int], str],
) -> Iterator[Row]:
    """Yield the rows under a header. `beyond` words the error for a cell past the last column."""
    top, names = header[0], names_in(header[1])
    check_distinct(f"{source}, {top}", list(names.values()))
    fields, last = _fields(header[1]), max(header[1], default=0)
    known = set(fields.values())
    for place, line in lines:
        if not line:
            continue
        if max(line) > last:
            raise UsageError(f"{source}, {place}: {beyond(max(line))}")
        # Files that were joined repeat their header. Its first cell rules out nearly every row.
        first = next(iter(line.values()))
        if isinstance(first, str) and first.strip().lower() in known:
            if (own := _fields(line)) == fields:
                continue
            if set(own.values()) == known:
                raise UsageError(
                    f"{source}, {place}: this is a second header, with its columns in another "
                    "order. Put them in the order of the first."
                )
        yield place, {name: line.get(column, "") for column, name in names.items()}


def check_not_a_task(place: str, line: Line, header: Line) -> None:
    """Refuse a full row right above the header: sorting a sheet can move the header down."""
    if len(header) > 1 and header.keys() <= line.keys():
        raise UsageError(
            f"{place}: this looks like a task, but it is above the header. "
            "Move the header to the top, or leave a blank row under a title."
        )


def title_notes(header_place: str, texts: Sequence[str]) -> list[str]:
    """Return a note that `texts`, the non-blank lines above the header, were skipped."""
    if not texts:
        return []
    more = f", and {len(texts) - 1} more" if len(texts) > 1 else ""
    return [f"{header_place} is the header. Not read, as a title: {reprlib.repr(texts[0])}{more}."]


def _fields(line: Line) -> dict[int, str]:
    return {column: field(name) for column, name in names_in(line).items()}
