"""Finds the sheet of an XLSX workbook that holds the tasks, and reads its rows."""

import io
import re
import warnings
import zipfile
from itertools import islice
from pathlib import Path

import openpyxl
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.worksheet.worksheet import Worksheet

from dyetrace.datafiles import MEGABYTE, too_large
from dyetrace.errors import UsageError, describe
from dyetrace.tasks.tables.cells import MOST_ROWS, Header, Table, kept
from dyetrace.tasks.tables.grid import (
    HEADER_WITHIN,
    Line,
    check_not_a_task,
    names_in,
    rows_under,
    title_notes,
)
from dyetrace.tasks.tables.typed_cells import as_typed

Grid = dict[int, Line]
"""The rows of a sheet that are not blank, by number and in order."""

MOST_BYTES = 50 * MEGABYTE
"""Unzipped. openpyxl needs many times as much memory."""

# The container of both the old format and an encrypted workbook.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_RANGE = re.compile(rb"""(?:mergeCell|hyperlink)\s[^<>]{0,2000}?\bref=["']([$\w]+:[$\w]+)""")


def workbook_table(path: Path, data: bytes, expected: Header) -> Table:
    """The rows of the one sheet that has a header. `data` is the content of `path`."""
    grids = _grids(path, data)
    title, top = _find_header(path, grids, expected)
    grid, sheet = grids[title], f"sheet {title!r}"
    check_not_a_task(f"{path}, {sheet}, row {top - 1}", grid.get(top - 1, {}), grid[top])
    lines = ((f"{sheet}, row {number}", line) for number, line in grid.items() if number > top)
    rows = kept(path, rows_under(str(path), (f"{sheet}, row {top}", grid[top]), lines, _unnamed))
    above = [" ".join(names_in(line).values()) for number, line in grid.items() if number < top]
    notes = title_notes(f"{path}, {sheet}, row {top}", above)
    if others := [repr(other) for other in grids if grids[other] and other != title]:
        notes.append(f"{path}: only {sheet} was read, and not {', '.join(others)}.")
    return Table(rows, notes)


def _unnamed(column: int) -> str:
    return f"column {get_column_letter(column)} has no name in the header. Name it, or empty it."


def _find_header(path: Path, grids: dict[str, Grid], expected: Header) -> tuple[str, int]:
    headers: dict[str, tuple[int, int]] = {}
    for title, grid in grids.items():
        fits = {
            n: expected.rank([*names_in(grid[n]).values()]) for n in islice(grid, HEADER_WITHIN)
        }
        if fit := max(fits.values(), default=0):
            headers[title] = fit, max(fits, key=fits.__getitem__)
    if not headers:
        raise UsageError(
            f"{path} has no header with {expected.wanted}, in the first {HEADER_WITHIN} rows "
            f"of any sheet ({', '.join(map(repr, grids))})."
        )
    # A cover sheet may well have a cell that says "Task" or "Input".
    headers = {title: found for title, found in headers.items() if found[0] > 1} or headers
    if len(headers) > 1:
        raise UsageError(
            f"{path} has tasks in several sheets: {', '.join(map(repr, headers))}. "
            "Put them in one sheet, or save each as its own file."
        )
    [(title, (_, number))] = headers.items()
    return title, number


def _check_size(path: Path, data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MOST_BYTES:
            raise too_large(path, MOST_BYTES, expanded=True)
        # This reads in pieces, and so finds a part that is larger than it says at no cost.
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} is damaged")
        ranges = (r for part in archive.infolist() for r in _RANGE.findall(archive.read(part)))
        # openpyxl makes an object for each cell of a merged or linked range.
        if sum(map(_area, ranges)) > MOST_ROWS:
            raise UsageError(
                f"{path} merges or links more than the limit of {MOST_ROWS:,} cells. "
                "Unmerge them, or save it as .csv."
            )


def _area(cells: bytes) -> int:
    left, top, right, bottom = (edge or MOST_ROWS for edge in range_boundaries(cells.decode()))
    return (abs(right - left) + 1) * (abs(bottom - top) + 1)


def _grids(path: Path, data: bytes) -> dict[str, Grid]:
    if data.startswith(_COMPOUND_FILE):
        raise UsageError(
            f"{path} is encrypted, or is in the old .xls format. "
            "Save it as .xlsx or .csv, without a password."
        )
    try:
        _check_size(path, data)
        # The warnings are about styles and extensions that saving would lose.
        with warnings.catch_warnings(action="ignore"):
            # One reading has either the formulas or their values.
            values = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
            formulas = openpyxl.load_workbook(io.BytesIO(data))
        return {sheet.title: _grid(sheet, formulas[sheet.title]) for sheet in values.worksheets}
    except UsageError:
        raise
    except Exception as error:  # openpyxl lets through whatever its ZIP and XML readers raise.
        raise UsageError(
            f"Cannot read {path} as XLSX ({describe(error.__cause__ or error)}). Save it again "
            "if it is damaged. If it is in another format, its name must end in that suffix."
        ) from error


def _grid(values: Worksheet, formulas: Worksheet) -> Grid:
    grid: Grid = {}
    # `iter_rows` would make every cell up to the last styled one, which can be a million rows down.
    for (row, column), cell in sorted(values._cells.items()):
        if typed := as_typed(cell, is_formula=formulas.cell(row, column).data_type == "f"):
            grid.setdefault(row, {})[column] = typed
    # Cells merged down a column hold their value once, and mean it for each row.
    for merged in values.merged_cells.ranges:
        if shared := grid.get(merged.min_row, {}).get(merged.min_col):
            for row in filter(grid.__contains__, range(merged.min_row, merged.max_row + 1)):
                grid[row][merged.min_col] = shared
    return grid
