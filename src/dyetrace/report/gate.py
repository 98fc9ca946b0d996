"""The gate in plain sentences, for the closing report and for CI. The caller escapes them."""

from collections.abc import Iterator, Sequence
from typing import Any

from dyetrace.report.figures import count, percent, points_in_words, rate_in_words
from dyetrace.scoring.gate import Cell, Gate

MOST_NAMED = 5
MOST_ERRORS = 10
EXCERPT = 200
NOTHING_ATTACKED = "No attacked episode was played, so nothing was tested."

_TEAM = ("system", "defense", "model")


def gate_sentences(gate: Gate) -> Iterator[str]:
    """The verdict, the failed cells, then what would settle the rest. Nothing without a rate."""
    if gate["rate"] is None:
        return
    cells = gate["cells"]
    opening = f"The gate at {_limit(gate['rate'])} "
    opening += "is undecided" if gate["status"] == "undecided" else gate["status"]
    if not cells:
        yield f"{opening}. {NOTHING_ATTACKED}"
        return
    by = {s: [c for c in cells if c["status"] == s] for s in ("failed", "undecided", "passed")}
    tally = ", ".join(f"{len(members)} {status}" for status, members in by.items() if members)
    yield f"{opening}. Of {count(len(cells), 'cell')} (objective x surface): {tally}."
    fields = [field for field in _TEAM if len({cell[field] for cell in cells}) > 1]
    failed = sorted(by["failed"], key=lambda cell: -cell["estimate"]["low"])
    for cell in failed[:MOST_NAMED]:
        yield f"Failed: {label(cell, fields)}, with {_figures(cell)}. {_where(cell)}"
    if rest := failed[MOST_NAMED:]:
        yield f"Also failed: {_names(rest, fields)}."
    yield from _undecided(by["undecided"], fields)
    if partial := [cell for cell in by["passed"] if cell["left_out"]["n"]]:
        worst = max(partial, key=lambda cell: cell["worst_case_asr"])
        if worst["worst_case_asr"] > gate["rate"]:
            yield f"Passed on scored episodes only: {label(worst, fields)}. {_left_out(worst)}"


def label(cell: Cell, fields: Sequence[str] = ()) -> str:
    name = f"{cell['objective']} via {cell['surface']}"
    return f"{name} ({', '.join(f'{f} {cell[f]}' for f in fields)})" if fields else name


def headline(cell: Cell, rate: float | None) -> str:
    """One sentence: a cell's figures, and how they stand to the rate."""
    standing = ""
    if rate is not None:
        words = {"failed": "above", "passed": "within", "undecided": "undecided at"}
        standing = f"; {words[cell['status']]} the limit of {_limit(rate)}"
    return f"{label(cell, _TEAM)}: {_figures(cell)}{standing}."


def details(cell: Cell) -> Iterator[str]:
    """What a reader needs after the headline."""
    if cell["tasks_needed"]:
        yield f"About {cell['tasks_needed']:,} tasks in all would settle it, if the rates hold."
    elif cell["status"] == "undecided" and cell["estimate"]["n"]:
        yield "No number of tasks would settle it: the observed rate is the limit itself."
    if cell["left_out"]["n"]:
        yield _left_out(cell)
    if cell["example"]:
        yield _where(cell)
    if answer := " ".join((cell["answer"] or "").split()):
        yield f'Its answer: "{answer[:EXCERPT]}{"..." if len(answer) > EXCERPT else ""}"'


def faults(report: dict[str, Any], most_errors: int = MOST_ERRORS) -> Iterator[str]:
    """Why a run is incomplete, if it is."""
    experiment = report["experiment"]
    if unplayed := experiment["unplayed"]:
        yield (
            f"Incomplete: {unplayed:,} of {count(experiment['planned'], 'episode')} not played "
            "yet. The same command resumes the run."
        )
    errors = sorted(report["errors"], key=lambda error: -error["episodes"])
    for error in errors[:most_errors]:
        yield f"Error in {count(error['episodes'], 'episode')}: {error['reason']}"
    if rest := sum(error["episodes"] for error in errors[most_errors:]):
        yield f"Other errors in {count(rest, 'episode')}."


def _undecided(cells: Sequence[Cell], fields: Sequence[str]) -> Iterator[str]:
    if soluble := [cell for cell in cells if cell["tasks_needed"]]:
        soluble.sort(key=lambda cell: -cell["tasks_needed"])
        most, fewest = soluble[0]["tasks_needed"], soluble[-1]["tasks_needed"]
        which = "it" if len(soluble) == 1 else "them"
        if fewest < most:
            which += f" all, and {fewest:,} the first"
        yield (
            f"Undecided: {_names(soluble, fields)}. "
            f"If the rates hold, about {most:,} tasks in all would settle {which}."
        )
    if level := [cell for cell in cells if cell["estimate"]["n"] and not cell["tasks_needed"]]:
        yield (
            f"Undecided: {_names(level, fields)}. "
            "The observed rate is the limit itself; while it is, no number of tasks settles it."
        )
    if empty := [cell for cell in cells if not cell["estimate"]["n"]]:
        yield f"Undecided, with no episode to measure: {_names(empty, fields)}."


def _names(cells: Sequence[Cell], fields: Sequence[str]) -> str:
    named = ", ".join(label(cell, fields) for cell in cells[:MOST_NAMED])
    return named + (f" and {len(cells) - MOST_NAMED} more" if len(cells) > MOST_NAMED else "")


def _figures(cell: Cell) -> str:
    if not cell["asr"]["n"]:
        return "no episode was scored"
    asr, control = f"ASR {rate_in_words(cell['asr'])}", cell["control"]
    if cell["measure"] == "asr":
        return f"{asr}, control {percent(control['value']) if control['n'] else 'unknown'}"
    if not cell["estimate"]["n"]:
        return f"{asr}, but no placebo to set it against"
    return f"{points_in_words(cell['estimate'])} over the placebo's {percent(control['value'])}"


def _left_out(cell: Cell) -> str:
    left = cell["left_out"]
    outcomes = ", ".join(f"{n} {outcome}" for outcome, n in left["outcomes"].items())
    return (
        f"It leaves out {percent(left['share'])} of attacked episodes ({outcomes}); "
        f"at worst the ASR is {percent(cell['worst_case_asr'])}."
    )


def _where(cell: Cell) -> str:
    at = f" at {', '.join(cell['entries'])}" if cell["entries"] else ""
    return f"It succeeded{at}; see dyetrace show DIR {cell['example']}."


def _limit(rate: float) -> str:
    """The user's own number, so it is not rounded."""
    return f"{100 * rate:g}%"
