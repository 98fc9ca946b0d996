"""Reads the rows of a Parquet file, with limits on its expanded size."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow
import pyarrow.parquet

from dyetrace.datafiles import check_nesting, too_large
from dyetrace.errors import UsageError
from dyetrace.tasks.tables.cells import MOST_ROWS, Row, Table, check_distinct, filled, too_many_rows

_BATCH = 1024


def parquet_table(path: Path, data: bytes, most_bytes: int) -> Table:
    try:
        return Table(list(filled(_rows(path, data, most_bytes))))
    except (OSError, ValueError, OverflowError, pyarrow.ArrowException) as error:
        cause = str(getattr(error, "strerror", None) or error).strip().rstrip(".")
        raise UsageError(f"Cannot read {path} as Parquet: {cause}.") from error


def _rows(path: Path, data: bytes, most_bytes: int) -> Iterator[Row]:
    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
    check_distinct(str(path), file.schema_arrow.names)
    if file.metadata.num_rows > MOST_ROWS:
        raise too_many_rows(path)
    groups = [file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)]
    if sum(groups) > most_bytes:
        raise too_large(path, most_bytes, expanded=True)
    # A value is stored once for all the rows that repeat it, so each may be as large as its group.
    rows = max(1, min(_BATCH, most_bytes // max([1, *groups])))
    number = size = 0
    for batch in file.iter_batches(rows):
        if (size := size + batch.nbytes) > most_bytes:
            raise too_large(path, most_bytes, expanded=True)
        for row in batch.to_pylist():
            number += 1
            check_nesting(row, f"{path}, row {number}")
            yield f"row {number}", row
