"""Rows from a CSV, TSV, JSON, JSON Lines, Parquet or XLSX file, however it was saved."""

from pathlib import Path

from dyetrace.datafiles import MEGABYTE, read_bytes, read_text
from dyetrace.errors import UsageError
from dyetrace.tasks.tables.cells import Header, Table
from dyetrace.tasks.tables.delimited import delimited_table
from dyetrace.tasks.tables.json_rows import json_table

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
MOST_BYTES = 200 * MEGABYTE


def read_table(path: Path, header: Header) -> Table:
    _, suffix = split_name(path.name)
    if suffix == ".xls":
        raise UsageError(f"{path} is in the old .xls format. Save it as .xlsx or .csv.")
    # Excel's "Unicode Text" is a TSV file that ends in .txt.
    if suffix not in (*SUFFIXES, ".txt"):
        raise UsageError(f"{path}: a task file must end in {', '.join(SUFFIXES)}, or that and .gz.")
    if suffix == ".parquet":
        try:
            from dyetrace.tasks.tables.parquet import parquet_table
        except ModuleNotFoundError as error:
            raise missing_extra(path, error) from error
        return parquet_table(path, read_bytes(path, MOST_BYTES), MOST_BYTES)
    if suffix == ".xlsx":
        from dyetrace.tasks.tables.workbook import workbook_table  # openpyxl is slow to import.

        return workbook_table(path, read_bytes(path, MOST_BYTES), header)
    read = json_table if "json" in suffix else delimited_table
    return read(path, read_text(path, MOST_BYTES), header)


def split_name(name: str) -> tuple[str, str]:
    """A file's stem and the suffix of its format, whether or not it is gzipped."""
    inner = Path(name[:-3] if name.lower().endswith(".gz") else name)
    return inner.stem, inner.suffix.lower()


def missing_extra(source: object, error: ModuleNotFoundError) -> UsageError:
    return UsageError(
        f"{source} needs the `hub` extra ({error.name} is missing). "
        'In a clone of dyetrace, run: pip install ".[hub]"'
    )
