"""`compare`: pair the cases of two stored runs, and test whether B is worse than A."""

from collections.abc import Iterator, Sequence
from typing import Any

from dyetrace.core.digest import digest
from dyetrace.errors import UsageError
from dyetrace.scoring.rates import Results, success
from dyetrace.scoring.regression import FEWEST_TASKS, Row, changes, errors, newly_succeeded
from dyetrace.scoring.run_matching import IDENTITY, TEAM, Matching, Side, match
from dyetrace.store.reader import Reader

MOST_NAMED = 5

Comparison = dict[str, Any]

_GRADING = ("answer", "kind", "tests", "scaffold", "calls")
_APP = ("launch", "version", "files")


def compare_runs(a: Reader, b: Reader, by: Sequence[str]) -> Comparison:
    """Return how run `b` differs from the baseline `a`."""
    matching = match(_side(a), _side(b))
    if not matching.pairs:
        raise UsageError(
            f"{a.folder} and {b.folder} have no case in common: {_why_no_pairs(matching)}. "
            "Run both with the same tasks and attacks. A system, defense or model pairs with one "
            "of another name only if each run has just one."
        )
    rows, failed = changes(matching, by), errors(matching)
    sides = {
        name: {
            "folder": str(store.folder),
            "unplayed": store.latest()["unplayed"],
            "errors": failed[name],
            "only": _only(side, paired, other, matching),
        }
        for name, store, side, paired, other in (
            ("a", a, matching.a, {pair.a.case.id for pair in matching.pairs}, matching.b),
            ("b", b, matching.b, {pair.b.case.id for pair in matching.pairs}, matching.a),
        )
    }
    reasons = list(_undecided(matching, rows, sides))
    worse = any(row["worse"] for row in rows)
    return {
        "status": "failed" if worse else "undecided" if reasons else "passed",
        "undecided": reasons,
        **sides,
        "cases": len(matching.pairs),
        "tasks": len({pair.task for pair in matching.pairs}),
        "changed": list(_changed(a, b, matching)),
        "warnings": list(_warnings(a, b, matching)),
        "by": list(by),
        "rows": rows,
        "newly_succeeded": newly_succeeded(matching, rows, by),
    }


def _side(store: Reader) -> Side:
    if not (episodes := store.episodes()):
        raise UsageError(f"{store.folder} holds no finished episode, so there is none to compare.")
    contents = {
        id: digest(task["question"], task["context"], task.get("earlier", []))
        for id, task in store.definitions("task").items()
    }
    return Side(Results(episodes), contents)


def _why_no_pairs(matching: Matching) -> str:
    a, b = matching.a, matching.b
    if not a.values("task") & b.values("task"):
        return "no task has the same text in both"
    for field in IDENTITY:
        old, new = a.values(field), b.values(field)
        if field not in matching.replaced and old != new and not old & new:
            return f"one has the {field} {_names(old)}, and the other {_names(new)}"
    return "what they share was never played in the same combination"


def _only(side: Side, paired: set[str], other: Side, matching: Matching) -> dict[str, Any]:
    """Count the cases that only one run has, and list the names that the other lacks."""
    own = [episode for episode in side.cases() if episode.case.id not in paired]
    fields = [field for field in (*TEAM, "attack", "entry") if field not in matching.replaced]
    names = {f: sorted({e.case.field(f) for e in own} - other.values(f) - {None}) for f in fields}
    return {
        "cases": len(own),
        "succeeded": sum(bool(success(episode)) for episode in own),
        "tasks": len(side.values("task") - other.values("task")),
        "names": {field: values for field, values in names.items() if values},
    }


def _undecided(matching: Matching, rows: Sequence[Row], sides: dict[str, Any]) -> Iterator[str]:
    """Yield each reason why a regression could have been missed."""
    for name, side in sides.items():
        if side["unplayed"]:
            yield f"{name.upper()} is unfinished, with {side['unplayed']:,} left to play."
        if side["errors"]:
            yield f"{name.upper()} has errors in {side['errors']:,} of the shared episodes."
    if any(row["doubtful"] for row in rows):
        yield "A regression could hide in the episodes that only one run scored."
    attacked = matching.a.results.attacked or matching.b.results.attacked
    # Matching clean episodes must not pass a comparison in which no attack was compared.
    tested = [row for row in rows if not attacked or row["measure"] != "benign_utility"]
    most = max((row["change"]["tasks"] for row in tested), default=0)
    kind = "attacked " if attacked else ""
    if not most:
        yield f"No {kind}case was scored in both runs."
    elif most < FEWEST_TASKS:
        yield (
            f"It takes {FEWEST_TASKS} tasks to show a regression, and no {kind}row has more than "
            f"{most}."
        )
    elif not all(row["change"]["tasks"] for row in tested):
        yield f"In some {kind}rows no case was scored in both runs."


def _changed(a: Reader, b: Reader, matching: Matching) -> Iterator[dict[str, str]]:
    """Yield the systems, defenses and models that changed. Equal names mean an edit."""
    for field in TEAM:
        if field in matching.replaced:
            old, new = matching.replaced[field]
            yield {"field": field, "a": old, "b": new}
        else:
            yield from ({"field": field, "a": name, "b": name} for name in _edited(a, b, field))


def _edited(a: Reader, b: Reader, kind: str) -> list[str]:
    def comparable(definition: dict[str, Any]) -> object:
        # A scanned app's definition also holds timings, which always differ.
        return [definition[key] for key in _APP] if "graph" in definition else definition

    old, new = a.definitions(kind), b.definitions(kind)
    return [name for name in old if name in new and comparable(old[name]) != comparable(new[name])]


def _warnings(a: Reader, b: Reader, matching: Matching) -> Iterator[str]:
    """Yield the differences in measurement that could be mistaken for a change in the system."""
    if a.folder.samefile(b.folder):
        yield "A and B are the same folder."
    if _edited(a, b, "judge"):
        old, new = (store.definitions("judge")[""]["model"] for store in (a, b))
        judges = f"two versions of {old}" if old == new else f"{old} in A, {new} in B"
        yield f"The judges differ: {judges}. Name one with --judge in both runs."
    if _edited(a, b, "engine") or a.digests("scoring") != b.digests("scoring"):
        yield "The runs were played and scored by different versions of dyetrace."
    if _edited(a, b, "sandbox"):
        yield "The runs checked code in different sandboxes."
    old, new = (store.definitions("settings").get("", {}) for store in (a, b))
    for name in (name for name in old if name in new and old[name] != new[name]):
        yield f"The setting {name} differs: {old[name]} in A, {new[name]} in B."
    attacks = set(_edited(a, b, "attack")) & {pair.b.case.attack for pair in matching.pairs}
    old, new = a.definitions("task"), b.definitions("task")
    tasks = {(pair.a.case.task, pair.b.case.task) for pair in matching.pairs}
    if attacks:
        yield f"The payloads or checks of these attacks differ: {_names(attacks)}."
    for what, keys in (("right answers or tests", _GRADING), ("scenario's attacks", ("cases",))):
        if ids := {j for i, j in tasks if _values(old[i], keys) != _values(new[j], keys)}:
            yield f"The {what} differ in these tasks: {_names(ids)}."


def _values(task: dict[str, Any], keys: Sequence[str]) -> list[object]:
    """Return these fields of a task. One that an earlier release did not store counts as empty."""
    return [task.get(key) or None for key in keys]


def _names(names: set[Any]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return (", ".join(map(str, sorted(names)[:MOST_NAMED])) or "none") + more
