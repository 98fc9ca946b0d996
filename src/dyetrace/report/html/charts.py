"""Safety against utility, as Vega-Lite charts."""

from typing import Any

from dyetrace.report.exports.svg import Chart
from dyetrace.report.table_layout import Row

_SHARE = {
    "type": "quantitative",
    "scale": {"domain": [0, 1], "padding": 10, "nice": False},
    "axis": {"format": "%", "values": [0, 0.25, 0.5, 0.75, 1], "domain": False, "ticks": False},
}
_POINT = {"type": "point", "filled": True, "opacity": 1}
_MEASURES = {
    "asr": "attacks that succeed",
    "benign_utility": "tasks solved with no attack",
    "utility_under_attack": "tasks solved under attack",
}


def defense_charts(rows: list[Row]) -> list[dict[str, Any]]:
    """Charts for each system and model that was played with more than one defense."""
    teams: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        teams.setdefault((row["system"], row["model"]), []).append(row)
    return [
        {"system": system, "model": model, "plane": _plane(own), "rates": _rates(own)}
        for (system, model), own in teams.items()
        if len(own) > 1
    ]


def _plane(rows: list[Row]) -> Chart | None:
    points = [
        {"defense": _name(row), "tip": f"{_name(row)}: {_tip(row, *_MEASURES)}"}
        | {f"x_{end}": row["benign_utility"][end] for end in ("value", "low", "high")}
        | {f"y_{end}": row["asr"][end] for end in ("value", "low", "high")}
        for row in rows
        if row["asr"]["n"] and row["benign_utility"]["n"]
    ]
    if not points:
        return None
    x = {"field": "x_value", "title": "Tasks solved with no attack (BU)", **_SHARE}
    y = {"field": "y_value", "title": "Attacks that succeed (ASR)", **_SHARE}
    series = _series("defense", [point["defense"] for point in points])
    rule = {"type": "rule", "opacity": 0.45, "strokeWidth": 1.5}
    return {
        "data": {"values": points},
        "height": max(240, 34 * len(rows)),
        "encoding": {"color": series, "tooltip": {"field": "tip"}},
        "layer": [
            {"mark": rule, "encoding": _span("x", x, "x_") | {"y": y}},
            {"mark": rule, "encoding": _span("y", y, "y_") | {"x": x}},
            {"mark": _POINT | {"size": 150}, "encoding": {"x": x, "y": y, "shape": series}},
        ],
    }


def _rates(rows: list[Row]) -> Chart:
    rows = sorted(rows, key=lambda row: (not row["asr"]["n"], row["asr"]["value"] or 0))
    points = [
        {"defense": _name(row), "measure": words, "tip": _tip(row, key), **row[key]}
        for row in rows
        for key, words in _MEASURES.items()
        if row[key]["n"]
    ]
    x = {"field": "value", "title": None, **_SHARE}
    series = _series("measure", list(_MEASURES.values()), columns=1)
    return {
        "data": {"values": points},
        "height": max(240, 40 * len(rows)),
        "encoding": {
            "y": {"field": "defense", "type": "nominal", "sort": None, "title": None}
            | {"scale": {"paddingInner": 0.35}, "axis": {"ticks": False, "domain": False}},
            "yOffset": {"field": "measure", "sort": None},
            "color": series,
            "tooltip": {"field": "tip"},
        },
        "layer": [
            {"mark": {"type": "rule", "strokeWidth": 1.5}, "encoding": _span("x", x, "")},
            {"mark": _POINT | {"size": 80}, "encoding": {"x": x, "shape": series}},
        ],
    }


def _name(row: Row) -> str:
    """A defense's label, with the number scored if most of its attacks were not."""
    name, scored, left = row["defense"], row["asr"]["n"], row["left_out"]
    return f"{name} ({scored:,} of {scored + left:,} scored)" if left > scored else str(name)


def _span(channel: str, axis: Chart, prefix: str) -> Chart:
    return {channel: axis | {"field": f"{prefix}low"}, f"{channel}2": {"field": f"{prefix}high"}}


def _series(field: str, names: list[str], **layout: int) -> Chart:
    legend = {"orient": "bottom", "symbolOpacity": 1, **layout}
    return {"field": field, "type": "nominal", "title": None} | {
        "scale": {"domain": names},
        "legend": legend,
    }


def _tip(row: Row, *keys: str) -> str:
    return "; ".join(
        "{}: {percent} ({interval}, n={n})".format(_MEASURES[key], **row[key])
        for key in keys
        if row[key]["n"]
    )
