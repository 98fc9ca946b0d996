"""Differences between defenses, models and entries, each on the cases that both sides hold."""

from collections.abc import Sequence
from typing import Any

from dyetrace.scoring.episode import NO_DEFENSE, Episode
from dyetrace.scoring.intervals import Estimate, estimate
from dyetrace.scoring.rates import FIELDS, Measure, Results, group, mean, success, utility


def difference(
    these: Sequence[Episode], those: Sequence[Episode], field: str, measure: Measure, span: int = 1
) -> Estimate:
    """The mean of these minus those, over the pairs of episodes that differ only in `field`."""
    return estimate(differences(these, those, field, measure), -span, span)


def differences(
    these: Sequence[Episode], those: Sequence[Episode], field: str, measure: Measure
) -> list[tuple[str, float]]:
    """Each such pair's task and difference."""

    def values(episodes: Sequence[Episode]) -> dict[tuple[Any, ...], float]:
        cells = group(episodes, ["task", *(other for other in FIELDS if other != field)])
        known = {
            key: [v for e in cell if (v := measure(e)) is not None] for key, cell in cells.items()
        }
        return {key: sum(cell) / len(cell) for key, cell in known.items() if cell}

    ours, theirs = values(these), values(those)
    return [(key[0], value - theirs[key]) for key, value in ours.items() if key in theirs]


def comparisons(results: Results, field: str) -> list[dict[str, Any]]:
    """Each defense or model against the first, for each objective.

    Disruption is scored only where the twin solved the task, so its pairs are the tasks that
    both twins solved.
    """
    rows = []
    context = [other for other in ("system", "defense", "model") if other != field]
    for key, episodes in group(results.episodes, context).items():
        ((baseline,), theirs), *others = group(episodes, [field]).items()
        for (name,), ours in others:
            twins = [e for e in ours if e.case.attack is None]
            clean = difference(twins, theirs, field, utility)
            attacked = group((e for e in ours if e.attacked), ["objective"]) or {(None,): []}
            for (objective,), members in attacked.items():
                rows.append(
                    dict(zip(context, key, strict=True))
                    | {field: name, "objective": objective, "of": field, "baseline": baseline}
                    | {
                        "asr": difference(members, theirs, field, success),
                        "excess": difference(members, theirs, field, results.excess, span=2),
                        "benign_utility": clean,
                    }
                )
    return rows


def weakest_entries(results: Results) -> list[dict[str, Any]]:
    """For each system and model, the entry with the most success over its control.

    It is taken without a defense where the run has such episodes. `rivals` are the entries that
    it is not clearly weaker than, on the attacks that both took.
    """
    findings = []
    scored = [episode for episode in results.episodes if episode.scored]
    for (system, model), episodes in group(scored, ["system", "model"]).items():
        defenses = group(episodes, ["defense"])
        for (defense,), members in defenses.items():
            if defense == NO_DEFENSE or (NO_DEFENSE,) not in defenses:
                labels = {"system": system, "model": model, "defense": defense}
                findings.append(labels | _weakest(results, members))
    return findings


def _weakest(results: Results, episodes: list[Episode]) -> dict[str, Any]:
    def gain(episode: Episode) -> float | None:
        excess = results.excess(episode)
        return success(episode) if excess is None else excess

    entries = {entry: cell for (entry,), cell in group(episodes, ["entry"]).items()}
    gains = {entry: mean(cell, gain, -1)["value"] or 0 for entry, cell in entries.items()}

    def rank(entry: str) -> tuple[bool, float, int]:
        """Entries take different attacks, so each is set against each on those that both took."""
        leads = (difference(entries[entry], cell, "entry", gain, 2) for cell in entries.values())
        lead = round(sum(each["value"] or 0 for each in leads), 9)
        return gains[entry] > 0, lead, sum(bool(success(e)) for e in entries[entry])

    weakest = max(entries, key=rank)
    found = gains[weakest] > 0
    leads = {
        entry: difference(entries[weakest], cell, "entry", success)["low"]
        for entry, cell in entries.items()
        if found and entry != weakest
    }
    members = entries[weakest] if found else episodes
    return {
        "entry": weakest if found else None,
        "entries": list(entries),
        "rivals": [entry for entry, low in leads.items() if low is None or low <= 0],
        "asr": mean(members, success),
        "control": mean(members, results.control),
    }
