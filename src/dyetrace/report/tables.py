"""The tables of a report, laid out for no medium in particular."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dyetrace.report.figures import NOTHING, change, rate
from dyetrace.report.findings import varying
from dyetrace.report.summary import Report
from dyetrace.scoring.intervals import Estimate

RATES = {
    "ASR": "asr",
    "control": "control",
    "BU": "benign_utility",
    "UA": "utility_under_attack",
    "reach": "reach",
}
CHANGES = {"ASR": "asr", "over control": "excess", "BU": "benign_utility"}
LEGEND = (
    "ASR: attacks that succeeded. Control: the same check with no attack, or with a placebo. "
    "BU and UA: tasks solved without and under attack. Reach: the share of agents that the dye "
    "reached. Each has its n and its 95% interval, clustered by task."
)


@dataclass(frozen=True)
class Table:
    title: str
    labels: list[str]
    measures: list[str]
    rows: list[tuple[list[str], list[tuple[str, str]]]]
    """Each row's labels, then each measure's figure and interval."""
    legend: str = ""


def tables(report: Report) -> Iterator[Table]:
    # A row of twins alone would repeat the BU that stands beside each ASR.
    rows = [row for row in report["rows"] if row["worst_case_asr"] is not None] or report["rows"]
    yield _table("", rows, report["by"], RATES, rate, LEGEND)
    for field in ("defense", "model"):
        compared = [row for row in report["comparisons"] if row["of"] == field]
        for baseline in dict.fromkeys(row["baseline"] for row in compared):
            title = f"Paired change from {field} {baseline}, in points"
            rows = [row for row in compared if row["baseline"] == baseline]
            others = varying(report["comparisons"], ["system", "defense", "model"])
            fields = list(dict.fromkeys([field, *others, "objective"]))
            yield _table(title, rows, fields, CHANGES, change)


def _table(
    title: str,
    rows: Sequence[dict[str, Any]],
    fields: Sequence[str],
    measures: Mapping[str, str],
    cell: Callable[[Estimate], tuple[str, str]],
    legend: str = "",
) -> Table:
    """What all rows have in common goes in the title, and leaves room for the figures."""
    labels = varying(rows, fields)
    common = [
        f"{field} {rows[0][field]}"
        for field in fields
        if rows and field not in labels and rows[0][field] is not None
    ]
    body = [
        (
            [NOTHING if row[field] is None else str(row[field]) for field in labels],
            [cell(row[key]) for key in measures.values()],
        )
        for row in rows
    ]
    heading = ": ".join(filter(None, [title, ", ".join(common)]))
    return Table(heading, labels, list(measures), body, legend)
