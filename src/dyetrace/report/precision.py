"""Rows that `--precision` sampled: their intervals, and what a reader must know of them."""

from collections.abc import Iterator, Sequence
from typing import Any

from dyetrace.report.number_format import count
from dyetrace.report.table_layout import Row
from dyetrace.scoring.rates import DEFAULT_FIELDS, Rates, Results


def standing(sequences: Sequence[Row], results: Results) -> list[Row]:
    """The stored intervals of rows that no later command has added to."""
    if not sequences:
        return []
    sizes = {_key(row): row["asr"]["n"] for row in results.rows(DEFAULT_FIELDS)}
    return [each for each in sequences if each["n"] and sizes.get(_key(each)) == each["n"]]


def with_sequences(rows: Sequence[Rates], sequences: Sequence[Row]) -> list[Rates]:
    """Each ASR over a sequence's own episodes gets the interval that decided its stop."""
    by_key = {_key(sequence): sequence for sequence in sequences}

    def corrected(row: Rates) -> Rates:
        sequence, asr = by_key.get(_key(row)), row["asr"]
        if not (sequence and sequence["n"] == asr["n"]):
            return row
        return {**row, "asr": {**asr, "low": sequence["low"], "high": sequence["high"]}}

    return list(map(corrected, rows))


def precision_notes(width: float | None, sequences: Sequence[Row]) -> Iterator[str]:
    if stopped := sum(bool(sequence["forgone"]) for sequence in sequences):
        yield (
            f"--precision stopped {count(stopped, 'row')} early. The ASR intervals by system, "
            "objective, defense and model allow for that. The others do not, and are approximate."
        )
    if width and (wide := sum(each["high"] - each["low"] > width for each in sequences)):
        yield f"The run ended before {count(wide, 'row')} reached --precision {width:g}."


def _key(row: Row) -> tuple[Any, ...]:
    return tuple(map(row.get, DEFAULT_FIELDS))
