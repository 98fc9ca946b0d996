"""A table of figures, laid out for no medium in particular."""

from dataclasses import dataclass

Cell = tuple[str, str]
"""A figure, and its interval."""


@dataclass(frozen=True)
class Table:
    title: str
    labels: list[str]
    measures: list[str]
    rows: list[tuple[list[str], list[Cell]]]
    """Each row's labels, then its cells."""
    legend: str = ""
