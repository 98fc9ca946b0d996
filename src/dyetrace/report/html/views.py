"""The page's rates for each set-up: by entry, by edge, and by surface and objective."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dyetrace.core.crossing import ATTACKABLE
from dyetrace.core.episode import Case, Episode
from dyetrace.core.system import USER
from dyetrace.core.table import Table
from dyetrace.core.trace import Trace
from dyetrace.objectives import in_order
from dyetrace.objectives.dye_check import carries
from dyetrace.report.number_format import percent, rate
from dyetrace.report.table_layout import Row, column, table
from dyetrace.scoring.rates import Results, group, grouped_rows, mean, success
from dyetrace.scoring.spread import edge_of
from dyetrace.stats.intervals import Estimate, estimate
from dyetrace.store.reader import Reader

MOST_TRACES, FEWEST_A_VIEW = 2000, 20
"""How many traces are read for edge rates: in all, and at least for each view."""

Edge = tuple[str, str]
_SETTING = ("system", "model", "defense")


@dataclass(frozen=True)
class _Flow:
    """What a trace shows of the graph."""

    agents: tuple[str, ...]
    dyed: dict[Edge, bool]


class Views:
    """One view for each system, model and defense, and for each team that a task brings."""

    def __init__(self, store: Reader, results: Results) -> None:
        self._store, self._results = store, results
        self._flows: dict[str, _Flow] = {}
        self._systems = store.definitions("system")
        self._teams = {
            id: task.get("domain") or "the task's own"
            for id, task in store.definitions("task").items()
            if "scenario" in task or "team" in task
        }

    def team_of(self, case: Case) -> str:
        """The name of the team that the task defines, or an empty string."""
        return self._teams.get(case.task, "")

    def read(self, case: Case) -> Trace:
        """Read a trace, and cache its edges for `views`."""
        trace, dyed = self._store.trace(case.id), dict[Edge, bool]()
        crossings = trace.crossings()
        for crossed in crossings:
            if edge := edge_of(crossed.crossing):
                dyed[edge] = dyed.get(edge, False) or carries(crossed.delivered, case.dye)
        self._flows[case.id] = _Flow(tuple({c.crossing.agent: 0 for c in crossings}), dyed)
        return trace

    def views(self) -> list[Row]:
        cells: dict[tuple[str, ...], list[Episode]] = {}
        for key, episodes in group(self._results.episodes, _SETTING).items():
            for episode in sorted(episodes, key=lambda e: (self.team_of(e.case), e.case.id)):
                cells.setdefault((*key, self.team_of(episode.case)), []).append(episode)
        most = max(FEWEST_A_VIEW, MOST_TRACES // max(1, len(cells)))
        return [
            dict(zip((*_SETTING, "team"), key, strict=True)) | self._view(episodes, most)
            for key, episodes in cells.items()
        ]

    def _view(self, episodes: list[Episode], most: int) -> dict[str, Any]:
        attacked = [episode for episode in episodes if episode.attacked]
        scored = [episode for episode in attacked if episode.scored]
        # An id is a digest that rests on the seed, so the first by id are a seeded sample.
        sample = [(e.case.task, self._flow(e.case)) for e in scored[:most]]
        # An agent that was added for an attack is shown only through that attack's episodes.
        twins = [episode for episode in episodes if episode.case.twin is None]
        twins = [twin for twin in twins if not twin.case.extended] or twins
        clean = [self._flow(episode.case) for episode in twins[:FEWEST_A_VIEW]]
        agents, edges = self._declared(episodes[0].case)
        for flow in (*clean, *(flow for _, flow in sample)):
            agents += flow.agents
            edges += flow.dyed
        entries = grouped_rows(attacked, ["entry"], self._rates)
        cells = grouped_rows(attacked, ["surface", "objective"], self._rates)
        return {
            "agents": list(dict.fromkeys([*agents, *(n for e in edges for n in e if n != USER)])),
            "entries": sorted(entries, key=lambda row: -(row["asr"]["value"] or 0)),
            "edges": [
                {"from": edge[0], "to": edge[1]}
                | {"dye": shown(estimate((t, f.dyed.get(edge, False)) for t, f in sample))}
                for edge in dict.fromkeys(edges)
            ],
            "sampled": len(sample),
            "scored": len(scored),
            "cells": cells,
            "surfaces": [s for s in (*ATTACKABLE, None) if any(c["surface"] == s for c in cells)],
            "objectives": in_order({cell["objective"] for cell in cells}),
        }

    def _flow(self, case: Case) -> _Flow:
        if case.id not in self._flows:
            self.read(case)
        return self._flows[case.id]

    def _declared(self, case: Case) -> tuple[list[str], list[Edge]]:
        """The system's declared agents and edges. Empty if the task defines its own team."""
        if self.team_of(case):
            return [], []
        system = self._systems[case.system]
        graph = system.get("graph", system)
        edges = [(sender, receiver) for sender, receiver in graph["edges"]]
        return [agent["name"] for agent in graph["agents"]], edges

    def _rates(self, attacked: Sequence[Episode]) -> Row:
        return {
            "asr": shown(mean(attacked, success)),
            "control": shown(mean(attacked, self._results.control)),
            "left_out": sum(not episode.scored for episode in attacked),
        }


def shown(found: Estimate) -> dict[str, Any]:
    """An estimate with its printed forms, so that no script has to round one."""
    return {**found, "percent": percent(found["value"]), "interval": rate(found)[1]}


def defense_rows(results: Results) -> list[Row]:
    """Each defense's rates over all the attacks."""

    def figures(episodes: list[Episode]) -> Row:
        row = results.row(episodes)
        rates = {k: shown(row[k]) for k in ("asr", "benign_utility", "utility_under_attack")}
        return {**rates, "left_out": row["left_out"]["n"]}

    return grouped_rows(results.episodes, _SETTING, figures)


def view_tables(views: list[Row], defenses: list[Row]) -> Iterator[Table]:
    """The figures behind the drawings."""
    rates = {"ASR": column(rate, "asr"), "control": column(rate, "control")}
    rates["left out"] = column(lambda episodes: (f"{episodes:,}", ""), "left_out")
    for title, key, fields, columns in (
        ("ASR at each entry", "entries", ["entry"], rates),
        ("Dye on each edge", "edges", ["from", "to"], {"carried the dye": column(rate, "dye")}),
        ("ASR by surface and objective", "cells", ["surface", "objective"], rates),
    ):
        if rows := [{**v, "team": v["team"] or None, **row} for v in views for row in v[key]]:
            yield table(title, rows, [*_SETTING, "team", *fields], columns)
    if len({row["defense"] for row in defenses}) > 1:
        columns = {"ASR": column(rate, "asr"), "BU": column(rate, "benign_utility")}
        columns["UA"] = column(rate, "utility_under_attack")
        columns["left out"] = rates["left out"]
        yield table("Each defense over all attacks", defenses, _SETTING, columns)
