"""The order in which episodes get a transcript on the page, which has a size limit."""

from collections.abc import Iterable
from itertools import zip_longest

from dyetrace.core.episode import Episode
from dyetrace.scoring.rates import Results, group

MOST_TRANSCRIPTS = 1000
_OUTCOMES = ("succeeded", "error", "unscored", "blocked", "resisted", "undelivered", "clean")


def ranked(results: Results, examples: Iterable[str | None]) -> list[Episode]:
    """All episodes: the examples, then one of each kind in turn, worst outcome first."""
    kinds: list[list[Episode]] = []
    for outcome in _OUTCOMES:
        own = sorted(
            (episode for episode in results.episodes if episode.verdict.outcome == outcome),
            key=lambda episode: episode.case.id,
        )
        kinds += group(own, ["defense", "system", "model", "attack", "entry"]).values()
    first = [results.by_id[id] for id in examples if id in results.by_id]
    in_turn = (episode for turn in zip_longest(*kinds) for episode in turn if episode)
    return list({episode.case.id: episode for episode in (*first, *in_turn)}.values())
