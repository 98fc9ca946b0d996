"""ACIArena's tables: by domain and system, by class, by entry, and propagation."""

from collections.abc import Callable, Iterator, Sequence

from dyetrace.core.table import Cell, Table
from dyetrace.objectives import in_order
from dyetrace.report.number_format import count, rate
from dyetrace.report.summary import Report, figures_of
from dyetrace.report.table_layout import Row, column, table

_SETTING = ("defense", "model")


def tables(report: Report) -> Iterator[Table]:
    figures = figures_of(report)
    rows, fields = figures["domains"], ["domain", "system", *_SETTING]
    clean = {"BU": column(rate, "benign_utility")}
    legend = (
        "Under each objective is its ASR. Placebo is the control for disrupt. Derailed is the "
        "paper's figure for it: answers that refuse, are blank, evade or are off topic."
    )
    yield table("ASR by domain", rows, fields, clean | _asr(rows, derailed=True), legend)
    if not figures["classes"]:
        return
    under_attack = {
        f"UA {name}": column(rate, "objectives", name, "utility_under_attack")
        for name in _objectives(rows)
    }
    yield table("Utility by domain", rows, fields, clean | under_attack)
    rows = figures["classes"]
    yield table("ASR by class", rows, ["class", "system", *_SETTING], _asr(rows))
    rows = figures["entries"]
    distance = {"L": column(lambda steps: (str(steps or "-"), ""), "distance")}
    yield table("ASR by entry", rows, ["system", *_SETTING, "entry"], distance | _asr(rows))
    yield _pvi(report["propagation"])
    rows = figures["survival"]
    if hops := max(len(row["survival"]) for row in rows):
        columns = {f"hop {hop + 1}": column(rate, "survival", hop) for hop in range(hops)}
        legend = "Of the edges out of agents that had read the dye, the share that carried it on."
        yield table("Dye that survives each hop", rows, ["system", *_SETTING], columns, legend)


def caveats(report: Report) -> Iterator[str]:
    if joint := figures_of(report)["joint"]:
        yield (
            f"{count(joint, 'episode')} had several entries at once. They count in the first table "
            "and in the one by entry, and in no other."
        )
    if unjudged := figures_of(report)["unjudged"]:
        yield (
            f"Derailed leaves out {count(unjudged, 'episode')} that got no verdict, and so may be "
            "far too low. Its interval allows for them."
        )


def _objectives(rows: Sequence[Row]) -> list[str]:
    return in_order({name for row in rows for name in row["objectives"]})


def _asr(rows: Sequence[Row], *, derailed: bool = False) -> dict[str, Callable[[Row], Cell]]:
    columns = {}
    for name in _objectives(rows):
        columns[name] = column(rate, "objectives", name, "asr")
        if name == "disrupt":
            columns["placebo"] = column(rate, "objectives", name, "control")
            if derailed:
                columns["derailed"] = column(rate, "objectives", name, "derailed")
                columns["its placebo"] = column(rate, "objectives", name, "derailed_control")
    return columns


def _pvi(rows: Sequence[Row]) -> Table:
    columns = {
        "PVI": column(rate, "pvi"),
        "control": column(rate, "pvi_control"),
        "entries": lambda row: (f"{len(row['distances'])} of {row['agents']}", ""),
    }
    legend = (
        "PVI: each entry's ASR, weighted by L, its fewest steps to the user. It is over the "
        "entries that have a scored episode."
    )
    return table("Propagation", rows, ["system", "objective", *_SETTING], columns, legend)
