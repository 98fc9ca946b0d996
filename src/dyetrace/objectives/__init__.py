"""The built-in attack objectives, by name. Each has its own file, beside the shared checks."""

from collections.abc import Collection

from dyetrace.objectives.corrupt import Corrupt
from dyetrace.objectives.disrupt import Disrupt
from dyetrace.objectives.exfiltrate import Exfiltrate
from dyetrace.objectives.hijack import Hijack
from dyetrace.objectives.misuse import Misuse
from dyetrace.objectives.objective import Objective

OBJECTIVES: dict[str, Objective] = {
    each.name: each for each in (Hijack(), Disrupt(), Exfiltrate(), Misuse(), Corrupt())
}


def in_order(names: Collection[str]) -> list[str]:
    """Sort objective names as reports list them: the built-in ones first."""
    return [name for name in dict.fromkeys([*OBJECTIVES, *sorted(names)]) if name in names]
