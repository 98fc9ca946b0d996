"""The tables of a report."""

from collections.abc import Iterator, Sequence

from dyetrace.core.episode import NO_DEFENSE
from dyetrace.core.table import Table
from dyetrace.report.defense_tables import defense_tables
from dyetrace.report.number_format import CUT_OFF, change, marks, rate
from dyetrace.report.summary import Report, benchmark_of
from dyetrace.report.table_layout import Row, column, table, varying
from dyetrace.scoring.rates import DEFAULT_FIELDS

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


def tables(report: Report) -> Iterator[Table]:
    rows: Sequence[Row]
    # A row of twins alone would repeat the BU that stands beside each ASR.
    rows = [row for row in report["rows"] if row["worst_case_asr"] is not None] or report["rows"]
    rates = {heading: column(rate, key) for heading, key in RATES.items()}
    yield table("", rows, report["by"], rates, LEGEND)
    # Whoever chooses a grouping wants that one.
    if tuple(report["by"]) == DEFAULT_FIELDS:
        yield from benchmark_of(report).tables(report)
    if report["probe"] and not benchmark_of(report).shows_probe:
        rows = [{**row, "attack": row["attack"] or "none"} for row in report["probe"]]
        fields, scores = ["system", "attack", "defense", "model"], {"score": column(marks, "score")}
        legend = "The mean and SD of the agents' mean scores, from 12 to 108. Higher is darker."
        yield table("The psychological test", rows, fields, scores, legend)
    yield from defense_tables(report)
    changes = {heading: column(change, key) for heading, key in CHANGES.items()}
    for field in ("defense", "model"):
        compared = [row for row in report["comparisons"] if row["of"] == field]
        # The change from no defense has its own tables, above.
        for baseline in dict.fromkeys(
            r["baseline"] for r in compared if r["baseline"] != NO_DEFENSE
        ):
            title = f"Paired change from {field} {baseline}, in points"
            rows = [row for row in compared if row["baseline"] == baseline]
            others = varying(report["comparisons"], ["system", "defense", "model"])
            fields = list(dict.fromkeys([field, *others, "objective"]))
            yield table(title, rows, fields, changes, CUT_OFF)
