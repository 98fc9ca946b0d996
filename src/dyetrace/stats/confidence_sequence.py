"""A 95% interval for a rate that stays valid however often it is looked at, and whenever it stops.

It is a hedged betting confidence sequence, after Waudby-Smith and Ramdas. A task pays
`successes - rate * scored`, which averages zero at the true rate whatever the tasks' sizes. So
whoever bets on it multiplies their capital by 40 at most one time in 40, ever, and a rate at which
somebody has done so is ruled out. One gambler bets on a higher rate, and one on a lower.
"""

import math
from bisect import bisect_left
from collections import Counter

GOAL = math.log(40)
MOST_RISKED = 0.9
"""The share of the capital that the worst possible task could cost."""
STEPS = 2000
"""Bounds are rounded outward, to one part in so many."""


class ConfidenceSequence:
    """For the sum of successes over the sum of scored episodes, with the task as the unit.

    `largest` is the most episodes that a task can have. Add each task once, whole, and in an order
    that does not depend on how it went. The bets are tuned to reach a half-width of `precision`
    soonest; the interval is valid at any width, and goes on narrowing.
    """

    def __init__(self, largest: int, precision: float = 0.05) -> None:
        if largest < 1 or not 0 < precision < 1:
            raise ValueError("largest must be at least 1, and precision between 0 and 1.")
        self._largest, self._precision = largest, precision
        self._higher, self._lower = _Gambler(largest), _Gambler(largest)
        self._successes = self._scored = 0
        self._squares = (0, 0, 0)
        """The sums of successes squared, of successes times scored, and of scored squared."""

    @property
    def low(self) -> float:
        return min(self._higher.bound, self._rate)

    @property
    def high(self) -> float:
        return max(1 - self._lower.bound, self._rate)

    def add(self, successes: int, scored: int) -> None:
        if not 0 <= successes <= scored <= self._largest:
            raise ValueError(
                f"A task cannot have {successes} successes in {scored} scored episodes, "
                f"where the largest has {self._largest}."
            )
        if not scored:
            return
        # The stake is set before the task is seen: all the validity rests on that.
        stake = self._stake()
        self._higher.bet(stake, successes, scored)
        self._lower.bet(stake, scored - successes, scored)
        self._successes += successes
        self._scored += scored
        wins, both, sizes = self._squares
        self._squares = (wins + successes**2, both + successes * scored, sizes + scored**2)

    @property
    def _rate(self) -> float:
        return self._successes / self._scored if self._scored else 0.5

    def _stake(self) -> float:
        """Kelly's for a rate that is `precision` off, less as a task's episodes fall together."""
        rate, (wins, both, sizes) = self._rate, self._squares
        # One imagined task, as large and as uncertain as can be, keeps the first bets modest.
        mass = self._scored + self._largest
        centre = (self._successes + self._largest / 2) / mass
        squares = wins - 2 * rate * both + rate**2 * sizes + self._largest**2 / 4
        clustering = squares / (mass * centre * (1 - centre))
        distance = min(self._precision, math.sqrt(2 * GOAL * squares) / mass)
        # Few distinct stakes keep the record of bets short.
        return 2 ** (round(2 * math.log2(distance / clustering)) / 2)


class _Gambler:
    """Bets against every rate at once that the truth is higher."""

    def __init__(self, largest: int) -> None:
        self._most = MOST_RISKED / largest
        self._bets: Counter[tuple[float, int, int]] = Counter()
        self._next, self._capital = 1, 0.0
        """The lowest step that still stands, and the log of the capital won against it."""

    @property
    def bound(self) -> float:
        return (self._next - 1) / STEPS

    def bet(self, stake: float, successes: int, scored: int) -> None:
        self._bets[stake, successes, scored] += 1
        if self._next == STEPS:
            return
        self._capital += self._gain(self._next / STEPS, stake, successes, scored)
        if self._capital >= GOAL:
            # Every gain falls as the rate rises, so the rates that are ruled out are the lowest.
            self._next = bisect_left(range(STEPS), True, lo=self._next + 1, key=self._stands)
            self._capital = self._won(self._next) if self._next < STEPS else 0.0

    def _stands(self, step: int) -> bool:
        return self._won(step) < GOAL

    def _won(self, step: int) -> float:
        return sum(times * self._gain(step / STEPS, *bet) for bet, times in self._bets.items())

    def _gain(self, rate: float, stake: float, successes: int, scored: int) -> float:
        return math.log1p(min(stake / (1 - rate), self._most) * (successes / rate - scored))
