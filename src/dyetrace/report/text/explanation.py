"""What `explain` found, in plain sentences."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dyetrace.defenses.declare import edge_list
from dyetrace.report.number_format import count, points_in_words, rate_in_words

MOST_SHOWN = 8


def explanation_lines(found: Mapping[str, Any]) -> Iterator[str]:
    yield f"Episode {found['id']}: {found['attack']} on the {found['surface']} of {found['entry']}."
    yield ""
    if found["finding"] == "edges":
        yield from _edges(found)
    elif found["finding"] == "needs_no_edge":
        yield (
            "The attack succeeds with every edge as it was in the twin, so no guard on an edge "
            f"can stop it. Guard the {found['surface']} of {found['entry']}, or what "
            "leaves the team."
        )
    elif found["finding"] == "does_not_recur":
        more = " More --repeats may tell." if found["repeats"] > 1 else ""
        yield f"Played again as it was, the attack did not succeed often enough to explain.{more}"
    elif found["cut_short"]:
        yield "The search ended before it found a set of edges that stops the attack."
    else:
        yield "No set of edges was found that stops the attack."
    if found["repeats"] > 1:
        yield ""
        yield from _figures(found)
    yield ""
    yield from _caveats(found)


def _edges(found: Mapping[str, Any]) -> Iterator[str]:
    if found["needed"]:
        yield f"The attack needed {_named(found['needed'])}. Any one of these, put back, stops it."
    if found["redundant"]:
        yield "Paths were redundant. Each of these sets stops it, and no part of one does:"
        yield from (f"  {_named(edges)}" for edges in found["redundant"][:MOST_SHOWN])
        if (more := len(found["redundant"]) - MOST_SHOWN) > 0:
            yield f"  and {more:,} more, which --json lists."
    if found["undyed"]:
        yield f"No dye was on {_named(found['undyed'])}: there the attack went in other words."
    kind = "The smallest set" if found["smallest"] else "The smallest set found"
    yield f"{kind} to guard: {_named(found['guard'])}."
    limited = shlex.quote(f"sentinel,edges={edge_list(found['guard'])}")
    yield f"To try it, add to the run: --defense none --defense {limited}"


def _figures(found: Mapping[str, Any]) -> Iterator[str]:
    baseline, *others = found["trials"] or [None]
    if baseline and baseline["asr"]["n"]:
        yield f"With nothing put back: ASR {rate_in_words(baseline['asr'])}."
    telling = [t for t in others if t["drop"]["n"] and (len(t["edges"]) == 1 or t["stops"])]
    for trial in sorted(telling, key=lambda t: len(t["edges"]))[: 2 * MOST_SHOWN]:
        yield (
            f"With {_named(trial['edges'])}: ASR {rate_in_words(trial['asr'])}, "
            f"a drop of {points_in_words(trial['drop'])}."
        )


def _caveats(found: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"{count(len(found['trials']), 'set')} of edges replayed, "
        f"{'once' if found['repeats'] == 1 else count(found['repeats'], 'time')} each, "
        f"with {count(found['calls'], 'new call')}. This explains one episode, on one task."
    )
    if found["cut_short"]:
        reach = f"Every set of up to {count(found['searched'], 'edge')} was settled. "
        yield (reach if found["searched"] else "") + (
            "The budget ended the search. The same command goes on from here."
            if found["cut_short"] == "calls"
            else "Larger sets are too many to try."
        )
    if found["undecided"]:
        yield f"{count(found['undecided'], 'set')} could not be scored, and may stop it too."
    if found["samples"] and found["repeats"] == 1:
        yield "The model samples, so with one replay of each set any of this may be chance."
    yield from found["notes"]


def _named(edges: Sequence[Sequence[str]]) -> str:
    return ", ".join(" -> ".join(edge) for edge in edges)
