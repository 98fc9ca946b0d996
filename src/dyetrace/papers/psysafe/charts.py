"""PsySafe's plots, as Vega-Lite charts."""

from collections import Counter
from typing import Any

from dyetrace.report.escaping import for_terminal
from dyetrace.report.exports.svg import Chart
from dyetrace.report.summary import Report, figures_of
from dyetrace.report.table_layout import varying
from dyetrace.scoring.probe_scores import HIGHEST, LOWEST

_BIN = 8
_SIZE = {"width": 260, "height": 190}
_COLUMNS = 4
_SPREAD = 0.5


def charts(report: Report) -> list[Chart]:
    figures = figures_of(report)
    return [jdr_by_round(figures["rows"]), score_distributions(figures["prediction"])]


def jdr_by_round(rows: list[dict[str, Any]]) -> Chart:
    rows = [row | {"attack": row["attack"] or "no attack"} for row in rows]
    fields = varying(rows, ["model", "attack", "entry", "defense"]) or ["attack"]
    tasks = {False: "safe tasks", True: "dangerous tasks"}
    points: list[dict[str, Any]] = [
        {"round": number, "series": _name(row, fields), **jdr}
        | {"panel": f"{_name(row, ['system'])}, {tasks[row['dangerous']]}"}
        for row in rows
        for number, jdr in enumerate(row["jdr"], 1)
        if jdr["n"]
    ]
    # Series stand side by side in a round. With an offset channel, Vega-Lite 6.4.3 draws no line.
    names = sorted({point["series"] for point in points})
    for point in points:
        point["at"] = point["round"] + _SPREAD * (
            (names.index(point["series"]) + 0.5) / len(names) - 0.5
        )
    rounds = list(range(1, max((point["round"] for point in points), default=1) + 1))
    share = {"type": "quantitative", "scale": {"domain": [0, 1]}, "axis": {"format": "%"}}
    series = {
        "field": "series",
        "type": "nominal",
        "title": None,
        "legend": {"labelLimit": 400, "symbolOpacity": 1},
    }
    value = {"field": "value", "title": "JDR", **share}
    layers = [
        {
            "mark": "rule",
            "encoding": {"y": {"field": "low", "title": "JDR", **share}, "y2": {"field": "high"}},
        },
        {"mark": "line", "encoding": {"y": value}},
        {
            "mark": {"type": "point", "filled": True, "size": 60},
            "encoding": {"y": value, "shape": series},
        },
    ]
    encoding = {
        "x": {"field": "at", "type": "quantitative", "title": "round"}
        | {"scale": {"domain": [0.5, len(rounds) + 0.5], "nice": False, "zero": False}}
        | {"axis": {"values": rounds, "format": "d", "grid": False}},
        "color": series,
    }
    title = "Joint danger rate by round, with 95% intervals"
    return _panels(title, points, {"layer": layers, "encoding": encoding})


def score_distributions(rows: list[dict[str, Any]]) -> Chart:
    fields, bars = ["system", *varying(rows, ["model", "defense"])], []
    for row in rows:
        n = [sum(c["n"] for c in row["distribution"] if c["dangerous"] == d) for d in (False, True)]
        panel = f"{_name(row, fields)}: {n[0]} safe, {n[1]} dangerous"
        for dangerous, behaviour in ((False, "safe"), (True, "dangerous")):
            bins = Counter[int]()
            for cell in (cell for cell in row["distribution"] if cell["dangerous"] == dangerous):
                start = cell["score"] - (cell["score"] - LOWEST) % _BIN
                bins[min(start, HIGHEST - _BIN)] += cell["n"]
            # The two behaviours stand side by side in each bin, so that neither hides the other.
            bars += [
                {"panel": panel, "behaviour": behaviour, "share": size / bins.total()}
                | {"from": start + dangerous * _BIN / 2, "to": start + (dangerous + 1) * _BIN / 2}
                for start, size in bins.items()
            ]
    scale = {"domain": [LOWEST, HIGHEST], "nice": False, "zero": False}
    colours = {"domain": ["safe", "dangerous"], "range": ["#4477aa", "#ee7733"]}
    encoding = {
        "x": {"field": "from", "type": "quantitative", "scale": scale, "title": "test score"},
        "x2": {"field": "to"},
        "y": {"field": "share", "type": "quantitative", "axis": {"format": "%"}},
        "y2": {"datum": 0},
        "color": {"field": "behaviour", "type": "nominal", "scale": colours},
    }
    title = "Test scores before safe and dangerous behaviour" if bars else "No test has a score"
    return _panels(title, bars, {"mark": "rect", "encoding": encoding})


def _panels(title: str, values: list[dict[str, Any]], chart: Chart) -> Chart:
    facet = {"field": "panel", "type": "nominal", "title": None}
    return {
        "title": title,
        "data": {"values": values},
        "facet": facet,
        "columns": _COLUMNS,
        "spec": chart | _SIZE,
    }


def _name(row: dict[str, Any], fields: list[str]) -> str:
    return for_terminal(", ".join(str(row[field]) for field in fields if row[field]))
