"""A comparison of two runs, on a terminal."""

import shlex
from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType, group
from rich.text import Text

from dyetrace.core.table import Cell, Table
from dyetrace.report.claims.names import listed
from dyetrace.report.number_format import (
    CUT_OFF,
    change,
    count,
    p_value,
    points,
    points_in_words,
    rate,
)
from dyetrace.report.table_layout import Row, column, table, varying
from dyetrace.report.text.terminal import table_view, text
from dyetrace.scoring.regression import FEWEST_TASKS, LEVEL
from dyetrace.studies.compare import MOST_NAMED, Comparison

TITLES = {"asr": "ASR", "excess": "Disruption over the placebo", "benign_utility": "Benign utility"}
LEGEND = (
    "Figures are of the cases that both runs scored, with 95% intervals clustered by task. Changes "
    "and disruption are in points. p is one-sided and allows for all the rows: "
    f"at {LEVEL} or less a row is worse."
)


@group()
def comparison_view(found: Comparison) -> Iterator[RenderableType]:
    yield text(
        f"From A ({found['a']['folder']}) to B ({found['b']['folder']}): "
        f"{count(found['cases'], 'case')} in common, on {count(found['tasks'], 'task')}."
    )
    for each in found["changed"]:
        how = "is in another version" if each["a"] == each["b"] else f"became {each['b']}"
        yield text(f"The {each['field']} {each['a']} {how}.")
    yield Text()
    for each in _tables(found):
        yield from (text(each.title, "bold"), table_view(each), Text())
    has_excess = any(row["measure"] == "excess" for row in found["rows"])
    yield from (text(f"{LEGEND} {CUT_OFF}" if has_excess else LEGEND, "dim"), Text())
    verdict, *details = _verdict(found)
    yield text(verdict, "bold")
    yield from map(text, (*details, *_examples(found)))
    if caveats := list(_caveats(found)):
        yield Text()
        yield from (text(sentence, "yellow") for sentence in caveats)


def _tables(found: Comparison) -> Iterator[Table]:
    for measure, title in TITLES.items():
        if rows := [row for row in found["rows"] if row["measure"] == measure]:
            show = change if measure == "excess" else rate
            columns = {"A": column(show, "a"), "B": column(show, "b")}
            columns |= {"change": column(change, "change"), "p": _p}
            if any(any(row["left_out"].values()) for row in rows):
                columns["left out"] = column(_left_out, "left_out")
            yield table(title, rows, found["by"], columns)


def _p(row: Row) -> Cell:
    mark = "worse" if row["worse"] else "doubtful" if row["doubtful"] else ""
    return p_value(row["p"]), mark


def _left_out(left: dict[str, int]) -> Cell:
    return f"A {left['a']}, B {left['b']}", f"both {left['both']}"


def _verdict(found: Comparison) -> Iterator[str]:
    rows = found["rows"]
    worse = sorted((row for row in rows if row["worse"]), key=lambda row: row["p"])
    empty = [row for row in rows if not row["change"]["n"]]
    if worse:
        yield f"Failed: B is significantly worse in {len(worse)} of {count(len(rows), 'row')}."
    elif found["undecided"]:
        yield "Undecided: no regression was shown, and one could have gone unseen."
    else:
        yield f"Passed: no row {'that was compared ' if empty else ''}is significantly worse."
        widest = max((row for row in rows if row["change"]["n"]), key=_worst_bound)
        if _worst_bound(widest) > 0:
            yield (
                f"That is no proof of none: {_label(found, widest)} may be worse by up to "
                f"{points(_worst_bound(widest)).lstrip('+')} points."
            )
    for row in worse[:MOST_NAMED]:
        yield f"Worse: {_label(found, row)}, {points_in_words(row['change'])}."
    yield from found["undecided"]
    if empty:
        names = listed([_label(found, row) for row in empty])
        yield f"No case was scored in both runs, so nothing is known, for {names}."
    for row in [row for row in rows if row["doubtful"]][:MOST_NAMED]:
        left = row["left_out"]
        yield (
            f"Doubtful: {_label(found, row)}, where A alone leaves out "
            f"{count(left['a'], 'episode')} and B alone {left['b']:,}."
        )


def _worst_bound(row: Row) -> float:
    bound: float = row["change"]["low" if row["measure"] == "benign_utility" else "high"]
    return -bound if row["measure"] == "benign_utility" else bound


def _label(found: Comparison, row: Row) -> str:
    fields = {"objective", *varying(found["rows"], found["by"])}
    named = [f"{f} {row[f]}" for f in found["by"] if f in fields and row[f] is not None]
    title = "ASR" if row["measure"] == "asr" else TITLES[row["measure"]].lower()
    return f"{title} ({', '.join(named)})" if named else title


def _examples(found: Comparison) -> Iterator[str]:
    if not (new := found["newly_succeeded"]):
        return
    yield ""
    yield f"The attack succeeded in B and not in A in {count(len(new), 'case')}. The worst:"
    for each in new[:MOST_NAMED]:
        yield (
            f"  {each['b']}  {each['attack']} at {each['entry']}, task {each['task']} "
            f"(A: {each['a']}, {each['was']})"
        )
    yield f"Follow the dye: dyetrace show {shlex.quote(found['b']['folder'])} {new[0]['b']}"


def _caveats(found: Comparison) -> Iterator[str]:
    for name in ("a", "b"):
        if found[name]["only"]["cases"]:
            yield f"Not compared: {_only(found[name]['only'], name.upper())}"
    rows = found["rows"]
    if small := sum(row["change"]["tasks"] < FEWEST_TASKS for row in rows):
        yield (
            f"{small} of {count(len(rows), 'row')} cannot fail, with fewer than {FEWEST_TASKS} "
            "tasks scored in both runs."
        )
    yield from (f"Warning: {warning}" for warning in found["warnings"])


def _only(only: dict[str, Any], name: str) -> str:
    own = [count(only["tasks"], "task")] if only["tasks"] else []
    for field, values in only["names"].items():
        more = f" and {len(values) - MOST_NAMED} more" if len(values) > MOST_NAMED else ""
        own.append(f"{field} {', '.join(values[:MOST_NAMED])}{more}")
    which = f" ({'; '.join(own)})" if own else ""
    won = f" The attack succeeded in {only['succeeded']:,} of them." if only["succeeded"] else ""
    return f"{count(only['cases'], 'case')} that only {name} holds{which}.{won}"
