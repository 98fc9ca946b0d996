"""Rows from an XLSX workbook: which sheet, and which of its cells."""

import io
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import openpyxl
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from dyetrace.errors import UsageError, describe
from dyetrace.tasks.cells import Row, Unusable
from dyetrace.tasks.typed import as_typed

Line = dict[int, str | Unusable]
"""The cells of a row that are not blank, by column."""
Grid = dict[int, Line]
"""The rows of a sheet that are not blank, by number and in order."""

# The container of both the old format and an encrypted workbook.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


def workbook_rows(path: Path, data: bytes, is_header: Callable[[list[str]], bool]) -> list[Row]:
    """The rows of the one sheet that has a header. `data` is the content of `path`."""
    grids = _grids(path, data)
    headers = {
        title: number
        for title, grid in grids.items()
        if (number := next((n for n in grid if is_header([*_names(grid[n]).values()])), None))
    }
    if not headers:
        raise UsageError(
            f"{path} has no header with a `question` column, or with those of a known benchmark, "
            f"in any sheet ({', '.join(map(repr, grids))})."
        )
    if len(headers) > 1:
        raise UsageError(
            f"{path} has tasks in several sheets: {', '.join(map(repr, headers))}. "
            "Put them in one sheet, or save each as its own file."
        )
    [(title, number)] = headers.items()
    return list(_rows(path, title, grids[title], number))


def _rows(path: Path, title: str, grid: Grid, top: int) -> Iterator[Row]:
    header, sheet = _names(grid[top]), f"sheet {title!r}"
    names = list(header.values())
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"{path}, {sheet}, row {top}: two columns are called {twice[0]!r}.")
    # Sorting a sheet can carry its header into the middle.
    if len(header) > 1 and header.keys() <= grid.get(top - 1, {}).keys():
        raise UsageError(
            f"{path}, {sheet}, row {top - 1}: this looks like a task, but it is above the header. "
            "Move the header to the top, or leave a blank row under a title."
        )
    for number, line in grid.items():
        if number <= top or line == grid[top]:
            continue
        if max(line) > max(grid[top]):
            raise UsageError(
                f"{path}, {sheet}, row {number}: column {get_column_letter(max(line))} has no "
                "name in the header. Name it, or empty it."
            )
        yield f"{sheet}, row {number}", {name: line.get(at, "") for at, name in header.items()}


def _names(line: Line) -> dict[int, str]:
    return {column: cell for column, cell in line.items() if isinstance(cell, str)}


def _grids(path: Path, data: bytes) -> dict[str, Grid]:
    if data.startswith(_COMPOUND_FILE):
        raise UsageError(
            f"{path} is encrypted, or is in the old .xls format. "
            "Save it as .xlsx or .csv, without a password."
        )
    try:
        # The warnings are about styles and extensions that saving would lose.
        with warnings.catch_warnings(action="ignore"):
            # One reading has either the formulas or their values.
            values = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
            formulas = openpyxl.load_workbook(io.BytesIO(data))
    except Exception as error:  # openpyxl lets through whatever its ZIP and XML readers raise.
        raise UsageError(
            f"Cannot read {path} as XLSX ({describe(error.__cause__ or error)}). Save it again "
            "if it is damaged. If it is in another format, its name must end in that suffix."
        ) from error
    return {sheet.title: _grid(sheet, formulas[sheet.title]) for sheet in values.worksheets}


def _grid(values: Worksheet, formulas: Worksheet) -> Grid:
    grid: Grid = {}
    # `iter_rows` would make every cell up to the last styled one, which can be a million rows down.
    for (row, column), cell in sorted(values._cells.items()):
        if typed := as_typed(cell, is_formula=formulas.cell(row, column).data_type == "f"):
            grid.setdefault(row, {})[column] = typed
    # Cells merged down a column hold their value once, and mean it for each row.
    for merged in values.merged_cells.ranges:
        if shared := grid.get(merged.min_row, {}).get(merged.min_col):
            for row in grid.keys() & range(merged.min_row, merged.max_row + 1):
                grid[row][merged.min_col] = shared
    return grid
