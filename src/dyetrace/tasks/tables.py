"""Rows from a CSV, TSV, JSON, JSON Lines, Parquet or XLSX file, however it was saved."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from dyetrace.datafiles import read_text
from dyetrace.errors import UsageError
from dyetrace.tasks.cells import Row

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")
_GZIP = b"\x1f\x8b"


def read_rows(path: Path, is_header: Callable[[list[str]], bool]) -> list[Row]:
    _, suffix = split_name(path.name)
    if suffix == ".xls":
        raise UsageError(f"{path} is in the old .xls format. Save it as .xlsx or .csv.")
    if suffix not in SUFFIXES:
        raise UsageError(f"{path}: a task file must end in {', '.join(SUFFIXES)}, or that and .gz.")
    if suffix == ".parquet":
        return _parquet_rows(path)
    if suffix == ".xlsx":
        from dyetrace.tasks.workbook import workbook_rows  # openpyxl is slow to import.

        return workbook_rows(path, _read_bytes(path), is_header)
    text = read_text(path)
    return list(_json_rows(path, text) if "json" in suffix else _csv_rows(path, text, is_header))


def split_name(name: str) -> tuple[str, str]:
    """A file's stem and the suffix of its format, whether or not it is gzipped."""
    inner = Path(name[:-3] if name.lower().endswith(".gz") else name)
    return inner.stem, inner.suffix.lower()


def missing_extra(source: object, error: ModuleNotFoundError) -> UsageError:
    return UsageError(
        f"{source} needs the `hub` extra ({error.name} is missing). "
        'In a clone of dyetrace, run: pip install ".[hub]"'
    )


def _read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        return gzip.decompress(data) if data.startswith(_GZIP) else data
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {path}: {cause}.") from error


def _parquet_rows(path: Path) -> list[Row]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ModuleNotFoundError as error:
        raise missing_extra(path, error) from error
    data = _read_bytes(path)
    try:
        rows = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data)).read().to_pylist()
    except (OSError, ValueError, pyarrow.ArrowException) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise UsageError(f"Cannot read {path} as Parquet: {cause}.") from error
    return [(f"row {number}", row) for number, row in enumerate(rows, 1)]


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    # Numbers stay as written: 1.50 is not the text answer 1.5.
    decoder = json.JSONDecoder(parse_float=str, parse_int=str)
    blank = json.decoder.WHITESPACE  # type: ignore[attr-defined]
    position, counted, line = blank.match(text).end(), 0, 1
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise UsageError(f"{path}, line {error.lineno}: not JSON ({error.msg}).") from error
        except RecursionError:
            raise UsageError(f"{path}, line {line}: nested too deeply.") from None
        places = [(f"line {line}", value)]
        if isinstance(value, list):
            places = [(f"item {number}", item) for number, item in enumerate(value, 1)]
        for place, item in places:
            if not isinstance(item, dict):
                raise UsageError(f"{path}, {place}: expected an object with a question.")
            yield place, item
        position = blank.match(text, end).end()


def _csv_rows(path: Path, text: str, is_header: Callable[[list[str]], bool]) -> Iterator[Row]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    lines = text.split("\n")
    # The header may stand under a title. The delimiter is the one that cuts it finest.
    for skipped, line in enumerate(lines):  # noqa: B007
        cuts = {mark: next(csv.reader([line], delimiter=mark), []) for mark in ",;\t|"}
        if fitting := [mark for mark, cells in cuts.items() if is_header(cells)]:
            break
    else:
        raise UsageError(
            f"{path} has no header with a `question` column, or with those of a known benchmark."
        )
    mark = max(fitting, key=lambda mark: len(cuts[mark]))
    header = cuts[mark]
    if twice := [name for name in header if name.strip() and header.count(name) > 1]:
        raise UsageError(f"{path}, line {skipped + 1}: two columns are called {twice[0]!r}.")
    body = io.StringIO("\n".join(lines[skipped + 1 :]))
    reader = csv.reader(body, delimiter=mark, strict=True, skipinitialspace=True)
    place = f"line {skipped + 2}"
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise UsageError(
                    f"{path}, {place}: more cells than the header has. "
                    f"Put quotes around text that holds {mark!r}."
                )
            # A table copied from a chat may still end in its fence.
            if "".join(cells).strip() not in ("", "```") and cells != header:
                yield place, dict(zip(header, cells, strict=False))
            place = f"line {skipped + 2 + reader.line_num}"
    except csv.Error as error:
        raise UsageError(f"{path}, {place}: a quote is out of place ({error}).") from error
