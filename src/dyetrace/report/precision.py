"""The intervals and notes for rows that `--precision` sampled sequentially."""

from collections.abc import Iterator, Sequence
from typing import Any

from dyetrace.report.number_format import count
from dyetrace.report.table_layout import Row
from dyetrace.scoring.rates import DEFAULT_FIELDS, Rates, Results


def current_sequences(sequences: Sequence[Row], results: Results) -> list[Row]:
    """The stored confidence sequences of rows that have gained no episodes since."""
    if not sequences:
        return []
    sizes = {_key(row): row["asr"]["n"] for row in results.rows(DEFAULT_FIELDS)}
    return [each for each in sequences if each["n"] and sizes.get(_key(each)) == each["n"]]


def with_sequences(rows: Sequence[Rates], sequences: Sequence[Row]) -> list[Rates]:
    """Replace a row's ASR interval with its confidence sequence, if both have the same n."""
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
