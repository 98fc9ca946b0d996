"""The first screen: the gate's verdict, where the system is weak, how sure, and what to try."""

from collections.abc import Iterator
from typing import Any

from dyetrace.report.claims.advice import what_to_try
from dyetrace.report.claims.coverage import setup_of
from dyetrace.report.claims.gate import faults, gate_sentences
from dyetrace.report.claims.weakness import headline, how_sure, where_weak, worst
from dyetrace.report.summary import Report
from dyetrace.report.table_layout import Row

GATE_SENTENCES = 3
"""The verdict, and its first reasons. The findings have the rest."""


def warnings(report: Report) -> Iterator[str]:
    """What a reader must know before the first figure."""
    yield from (note for note in report["notes"] if note.startswith("scripted/"))
    yield from faults(report, most_errors=1)


def overview(report: Report, views: list[Row]) -> dict[str, Any]:
    verdict = list(gate_sentences(report["gate"]))[:GATE_SENTENCES]
    gate = {"status": report["gate"]["status"], "sentences": verdict} if verdict else None
    opening = {"gate": gate, "headline": headline(report)}
    if not (weakest := worst(report)):
        return opening
    setup = setup_of(weakest)
    own = [view for view in views if setup_of(view) == setup]
    cells = [cell | {"team": view["team"]} for view in own for cell in view["cells"]]
    return opening | {
        "weakest": weakest,
        "where": {**setup, "entry": weakest["entry"]},
        "weak": list(where_weak(report, weakest, cells)),
        "sure": list(how_sure(weakest)),
        "try": list(what_to_try(report, weakest)),
    }
