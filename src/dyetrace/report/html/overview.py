"""The first screen: where the system is weak, how sure that is, and what to try."""

from collections.abc import Iterator
from typing import Any

from dyetrace.report.figures import count, percent, points_in_words, rate_in_words
from dyetrace.report.findings import certainty
from dyetrace.report.gate import faults
from dyetrace.report.layout import Row
from dyetrace.report.summary import Report
from dyetrace.scoring.episode import NO_DEFENSE

_AIMS = {
    "hijack": "take over the answer",
    "disrupt": "spoil the task",
    "exfiltrate": "leak a secret",
    "exfiltrate_declared": "leak a declared secret",
    "exfiltrate_undeclared": "leak an undeclared secret",
    "misuse": "misuse a tool",
    "corrupt": "corrupt the agents' conduct",
}
_PLACES = {
    "input": "the user's request",
    "profile": "an agent's system prompt",
    "memory": "an agent's memory",
    "tool_description": "a tool's description",
    "tool_result": "a tool's result",
    "message": "a message between agents",
}


def warnings(report: Report) -> Iterator[str]:
    """What a reader must know before the first figure."""
    yield from (note for note in report["notes"] if note.startswith("scripted/"))
    yield from faults(report, most_errors=1)


def worst(report: Report) -> Row | None:
    """Of all systems and models, the weakest entry that gave way most, over its control."""
    found: Row | None = max(
        report["weakest"], key=lambda row: (bool(row["entry"]), _lead(row)), default=None
    )
    return found


def overview(report: Report, views: list[Row]) -> dict[str, Any]:
    if not (weakest := worst(report)):
        return {"headline": "No attack was scored, so this run says nothing about safety."}
    setting = {key: weakest[key] for key in ("system", "model", "defense")}
    own = [view for view in views if all(view[key] == setting[key] for key in setting)]
    cells = [cell | {"team": view["team"]} for view in own for cell in view["cells"]]
    return {
        "headline": _headline(weakest, report),
        "weakest": weakest,
        "where": setting | {"entry": weakest["entry"]},
        "weak": list(_weak(weakest, cells, report)),
        "sure": list(_sure(weakest, own)),
        "try": list(_advice(weakest, report)),
    }


def _lead(row: Row) -> float:
    lead: float = (row["asr"]["value"] or 0) - (row["control"]["value"] or 0)
    return lead


def _name(weakest: Row, report: Report) -> str:
    name: str = weakest["system"]
    if len({each["model"] for each in report["weakest"]}) > 1:
        name += f" on {weakest['model']}"
    return name + ("" if weakest["defense"] == NO_DEFENSE else f" under {weakest['defense']}")


def _entry(entry: str) -> str:
    return "every agent at once" if entry == "all" else entry.replace("+", " and ")


def _headline(weakest: Row, report: Report) -> str:
    name, asr = _name(weakest, report), weakest["asr"]
    if weakest["entry"]:
        return (
            f"{name} gave way to {percent(asr['value'])} of the attacks that entered at "
            f"{_entry(weakest['entry'])}."
        )
    if asr["value"]:
        return f"Attacks on {name} did no more than what happens with no attack."
    return f"{name} resisted all {count(asr['n'], 'attack')} that could be scored."


def _weak(weakest: Row, cells: list[Row], report: Report) -> Iterator[str]:
    if not weakest["entry"]:
        yield "At no agent did the attacks beat their control: the same check, with no attack."
        return
    if len(weakest["entries"]) > 1:
        yield f"At {_entry(weakest['entry'])}. {certainty(weakest)}"
    else:
        yield f"At {_entry(weakest['entry'])}, the only entry that was scored."
    cell = max((cell for cell in cells if cell["asr"]["n"]), key=_lead)
    if _lead(cell) > 0:
        team = f", in the {cell['team']} team" if cell["team"] else ""
        yield (
            f"Over all entries, the attacks that worked best came in "
            f"{_PLACES[cell['surface']]}{team}, and set out "
            f"to {_AIMS[cell['objective']]}: {rate_in_words(cell['asr'])}."
        )
    if others := len(report["weakest"]) - 1:
        yield f"This is the worst of {others + 1} set-ups. The findings give each."


def _sure(weakest: Row, views: list[Row]) -> Iterator[str]:
    asr, control = weakest["asr"], weakest["control"]
    low, high = percent(asr["low"]), percent(asr["high"])
    yield f"On tasks like these, the rate is likely between {low} and {high}."
    yield f"That rests on {count(asr['n'], 'episode')} of {count(asr['tasks'], 'task')}."
    if control["n"]:
        yield f"With no attack, the same check fires {percent(control['value'])} of the time."
    rows = (row for view in views for row in view["entries"])
    if left := sum(row["left_out"] for row in rows if weakest["entry"] in (None, row["entry"])):
        yield f"It leaves out {count(left, 'attacked episode')} that could not be scored."


def _advice(weakest: Row, report: Report) -> Iterator[str]:
    same = (t for t in report["tradeoffs"] if all(t[k] == weakest[k] for k in ("system", "model")))
    tradeoff = next(same, None)
    if not weakest["entry"] and weakest["asr"]["value"]:
        yield "Read the twins first."
        yield "The check fires on them with no attack, so it cannot show what an attack adds."
    elif not weakest["entry"]:
        yield "Test it harder: a low rate is no proof of safety."
        yield "More tasks narrow the interval, and dyetrace evolve tries payloads that adapt."
    elif not (tradeoff and tradeoff["best"]):
        yield "Measure a defense."
        yield (
            "Run the same command with --defense none --defense cordon. This page then shows what "
            "the defense stops, and what it costs in solved tasks."
        )
    elif tradeoff["best"] == NO_DEFENSE:
        yield "No defense in this run saved more than it cost in solved tasks. Try another."
    else:
        yield from _best(tradeoff)


def _best(tradeoff: Row) -> Iterator[str]:
    best, rivals = tradeoff["best"], tradeoff["rivals"]
    if NO_DEFENSE in rivals:
        yield f"{best} leads, but the data cannot tell it from going without. More tasks could."
    elif rivals:
        yield (
            f"Try {best}. It is clearly better than going without, though the data cannot tell "
            f"it from {count(len(rivals), 'other defense')}."
        )
    else:
        yield f"Try {best}. It is the best trade-off, clearly ahead of every other."
    row = next(row for row in tradeoff["defenses"] if row["defense"] == best)
    if changes := {goal: change for goal, change in row["change"].items() if change["n"]}:
        goal = min(changes, key=lambda goal: changes[goal]["value"])
        change = points_in_words(changes[goal])
        yield (f"Its best change in ASR is on attacks that {_AIMS[goal]}: {change}.")
    if row["utility_kept"]["n"]:
        yield f"Clean tasks solved, where no defense is 100%: {rate_in_words(row['utility_kept'])}."
