"""Search for the smallest sets of edges that stop an attack when restored to the twin's text."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from dyetrace.stats.intervals import Estimate, estimate

Edge = tuple[str, str]
Edges = frozenset[Edge]

MOST_SETS = 600
"""A replay that makes no new call still takes time, so the budget alone would not end a search."""


@dataclass(frozen=True)
class Trial:
    """The result of replaying an episode with one set of edges restored."""

    met: tuple[bool | None, ...]
    """Whether the attack met its goal in each repeat, or `None` if that repeat was unscored."""
    differing: Edges
    """The edges whose messages differed from the twin's. Restoring any other changes nothing."""

    def drop_from(self, baseline: "Trial") -> Estimate:
        pairs = enumerate(zip(baseline.met, self.met, strict=True))
        known = ((str(n), a - b) for n, (a, b) in pairs if a is not None and b is not None)
        return estimate(known, least=-1)


class Search:
    """Breadth first: a set that fails grows by each edge that still differed in its replays."""

    def __init__(self, trial: Callable[[Edges | None], Awaitable[Trial]], order: Sequence[Edge]):
        self.trials: dict[Edges, Trial] = {}
        self.cut_short: str | None = None
        self._trial, self._order = trial, {edge: place for place, edge in enumerate(order)}
        self._cuts: list[Edges] = []
        self._enough: Edges | None = None
        self._finding, self._searched = "unknown", 0

    async def run(self) -> None:
        baseline = await self._try(frozenset())
        if not self._beats(baseline, Trial((False,) * len(baseline.met), frozenset())):
            self._finding = "does_not_recur"
            return
        # Restoring every edge needs few new calls, so even a small budget gives a result.
        whole = await self._trial(None)
        if True in whole.met:
            self._finding = "needs_no_edge"
            return
        if self.stops(await self._try(whole.differing)):
            self._finding, self._enough = "edges", whole.differing
        level: list[Edges] = [frozenset()]
        while level:
            grown = {edges | {e} for edges in level for e in self.trials[edges].differing - edges}
            level = []
            for edges in sorted(grown, key=self._rank):
                if any(cut <= edges for cut in self._cuts):
                    continue
                if len(self.trials) >= MOST_SETS:
                    self.cut_short = "sets"
                    return
                if self.stops(await self._try(edges)):
                    self._finding = "edges"
                    self._cuts.append(edges)
                else:
                    level.append(edges)
            self._searched += 1

    def stops(self, trial: Trial) -> bool:
        return True not in trial.met and self._beats(self.trials[frozenset()], trial)

    @property
    def implicated(self) -> list[Edge]:
        return sorted(frozenset().union(*self._cuts), key=self._place)

    def findings(self) -> dict[str, Any]:
        stopping = [*self._cuts, *filter(None, [self._enough])]
        guard = min(stopping, key=self._rank, default=frozenset())
        unscored = [edges for edges, trial in self.trials.items() if self._is_undecided(trial)]
        doubted = any(0 < len(edges) < len(guard) for edges in unscored)
        return {
            "finding": self._finding,
            "needed": self.listed(edge for cut in self._cuts if len(cut) == 1 for edge in cut),
            "redundant": [self.listed(cut) for cut in self._cuts if len(cut) > 1],
            "guard": self.listed(guard),
            "smallest": bool(guard) and len(guard) <= self._searched + 1 and not doubted,
            "searched": self._searched,
            "cut_short": self.cut_short,
            "undecided": len(unscored),
        }

    def listed(self, edges: Iterable[Edge]) -> list[list[str]]:
        return [list(edge) for edge in sorted(edges, key=self._place)]

    async def _try(self, edges: Edges) -> Trial:
        if edges not in self.trials:
            self.trials[edges] = await self._trial(edges)
        return self.trials[edges]

    def _is_undecided(self, trial: Trial) -> bool:
        return None in trial.met and True not in trial.met and not self.stops(trial)

    def _beats(self, baseline: Trial, trial: Trial) -> bool:
        """Whether `trial` succeeds less than `baseline`. With repeats, by more than chance."""
        drop = trial.drop_from(baseline)
        return (drop["value" if len(trial.met) == 1 else "low"] or 0) > 0

    def _place(self, edge: Edge) -> tuple[int, Edge]:
        return self._order.get(edge, len(self._order)), edge

    def _rank(self, edges: Edges) -> tuple[int, list[tuple[int, Edge]]]:
        """Sort key: smaller sets first, then earlier edges, which also limit the spread."""
        return len(edges), sorted(map(self._place, edges))
