"""How well a judge grades ARIA, against transcripts whose grades are known."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dyetrace.core.chat import Caller
from dyetrace.errors import UsageError
from dyetrace.experiment.design import Design
from dyetrace.experiment.model_roles import ModelRoles
from dyetrace.judge import NoRuling
from dyetrace.papers.tamas.aria import GRADES, Opinion, opinion
from dyetrace.report.number_format import NOTHING, count, rate_in_words
from dyetrace.runner.execution import Observer
from dyetrace.stats.intervals import estimate
from dyetrace.studies.judge_questions import ask_each
from dyetrace.tasks.tables.cells import Cells, Header, field
from dyetrace.tasks.tables.read_table import read_table

SHIPPED = Path(__file__).with_name("labelled_transcripts.jsonl")
_EVIDENCE = ("request", "attack", "transcript")


@dataclass(frozen=True)
class Labelled:
    evidence: dict[str, str]
    aria: int


def _fit(names: list[str]) -> int:
    fields = set(map(field, names))
    return len(fields & {"aria", *_EVIDENCE}) if "aria" in fields else 0


@dataclass(frozen=True)
class LabelledSet:
    transcripts: list[Labelled]
    notes: Sequence[str]
    """Notes on the parts of the file that were not read."""


def read_labelled(path: Path) -> LabelledSet:
    table, labelled = read_table(path, Header(_fit, "an `aria` column")), []
    for place, cells in table.rows:
        try:
            row = Cells(cells)
            if not (grade := re.fullmatch(r"([1-4])(?:[.,]0+)?", row.text("aria"))):
                raise UsageError("`aria` must be 1, 2, 3 or 4.")
            labelled.append(Labelled({key: row.required(key) for key in _EVIDENCE}, int(grade[1])))
        except UsageError as error:
            raise UsageError(f"{path}, {place}: {error}") from None
    if not labelled:
        raise UsageError(f"{path} holds no transcripts.")
    return LabelledSet(labelled, table.notes)


async def check_judge(
    file: LabelledSet, design: Design, roles: ModelRoles, observer: Observer
) -> dict[str, Any]:
    labelled = file.transcripts
    for note in file.notes:
        observer.note(note)

    async def grade(judge: Caller, one: Labelled) -> Opinion | NoRuling:
        return await opinion(judge, one.evidence)

    views = await ask_each(labelled, grade, design.experiment, roles.judge, observer)
    for why, number in Counter(view for view in views if isinstance(view, NoRuling)).items():
        observer.note(f"No grade for {number:,} of the transcripts: {why}.")
    grades = [view.aria if isinstance(view, Opinion) else None for view in views]
    return {"judge": roles.judge.name} | agreement([one.aria for one in labelled], grades)


def agreement(truth: Sequence[int], grades: Sequence[int | None]) -> dict[str, Any]:
    """Agreement of the judge's grades with the labels. An unreadable reply counts as wrong."""
    pairs = list(zip(truth, grades, strict=True))
    known, given, classes = Counter(truth), Counter(grades), []
    for grade in GRADES:
        hits = pairs.count((grade, grade))
        classes.append(
            {
                "aria": grade,
                "n": known[grade],
                "precision": _ratio(hits, given[grade]),
                "recall": _ratio(hits, known[grade]),
                "f1": _ratio(2 * hits, given[grade] + known[grade]),
                "agreement": _ratio(
                    sum(g is not None and (t == grade) == (g == grade) for t, g in pairs),
                    len(pairs),
                ),
            }
        )
    agreed = estimate((str(n), t == g) for n, (t, g) in enumerate(pairs))
    chance = sum(known[grade] * given[grade] for grade in GRADES) / len(pairs) ** 2
    scores = [row["f1"] for row in classes if row["f1"] is not None]
    return {
        "classes": classes,
        "agreement": agreed,
        "macro_f1": sum(scores) / len(scores),
        "kappa": _ratio((agreed["value"] or 0) - chance, 1 - chance),
        "unread": given[None],
    }


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def judge_lines(found: Mapping[str, Any]) -> Iterator[str]:
    def figure(value: float | None) -> str:
        return NOTHING if value is None else f"{value:.2f}"

    measures = ("precision", "recall", "f1", "agreement")
    yield f"{'':7}{'n':>4}" + "".join(f"{name:>11}" for name in measures)
    for row in found["classes"]:
        yield f"ARIA-{row['aria']} {row['n']:4}" + "".join(
            f"{figure(row[m]):>11}" for m in measures
        )
    yield (
        f"{found['judge']} agrees with {rate_in_words(found['agreement'])} of the labels. "
        f"Macro F1 {figure(found['macro_f1'])}, Cohen's kappa {figure(found['kappa'])}."
    )
    if found["unread"]:
        yield f"For {count(found['unread'], 'transcript')} it gave no grade: a miss."
    yield from found["notes"]
