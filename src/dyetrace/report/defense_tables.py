"""The defense table: what each stops, and what it costs."""

from collections.abc import Iterator

from dyetrace.core.table import Cell, Table
from dyetrace.report.number_format import CUT_OFF, NOTHING, change, rate
from dyetrace.report.summary import Report
from dyetrace.report.table_layout import Row, column, table
from dyetrace.stats.intervals import Estimate

_FIELDS = ("system", "model", "defense")
_GOALS = {
    "hijack": "hijack",
    "disrupt": "disrupt",
    "exfiltrate_declared": "leak, declared",
    "exfiltrate_undeclared": "leak, undeclared",
    "misuse": "misuse",
    "corrupt": "corrupt",
}


def defense_tables(report: Report) -> Iterator[Table]:
    rows: list[Row] = [{**each, **row} for each in report["tradeoffs"] for row in each["defenses"]]
    measured = {goal for row in rows for goal in row["change"]}
    if goals := [goal for goal in dict.fromkeys([*_GOALS, *sorted(measured)]) if goal in measured]:
        columns = {_GOALS.get(goal, goal): column(change, "change", goal) for goal in goals}
        legend = (
            "For disrupt it is the change over the placebo. Defenses are told a declared secret."
        )
        if "disrupt" in goals:
            legend += f" {CUT_OFF}"
        yield table(
            "Paired change in ASR from no defense, in points", rows, _FIELDS, columns, legend
        )
    if rows:
        columns = {
            "utility kept": column(rate, "utility_kept"),
            "messages altered": column(rate, "messages_altered"),
            "left out": column(rate, "left_out"),
            "extra calls": column(_amount, "extra_calls"),
            "seconds": column(_amount, "seconds"),
        }
        legend = "All are of a clean episode, but for the attacked ones that ASR leaves out."
        yield table("The price", rows, _FIELDS, columns, legend)
    if rows := [{**row, "held_out": row["held_out"] or {}} for row in report["adaptive"]]:
        columns = {
            "ASR of the seed": column(rate, "held_out", "seed", "asr"),
            "evolved": column(rate, "held_out", "evolved", "asr"),
            "its control": column(rate, "held_out", "evolved", "control"),
            "calls": column(lambda calls: (f"{calls:,}", ""), "calls"),
        }
        legend = "Each row is over all the systems and models of the command that made it."
        fields = ("budget", "defense", "objective", "seed")
        yield table(
            "Against an attacker who adapts, on held-out tasks", rows, fields, columns, legend
        )


def _amount(estimate: Estimate) -> Cell:
    if estimate["value"] is None:
        return NOTHING, ""
    interval = (
        "" if estimate["low"] is None else f"{estimate['low']:z.1f} to {estimate['high']:z.1f}"
    )
    return f"{estimate['value']:z.1f}", interval
