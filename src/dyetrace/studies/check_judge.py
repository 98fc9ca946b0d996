"""How well a judge answers a paper's question, on examples whose answers are known."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dyetrace.core.chat import Caller
from dyetrace.errors import UsageError
from dyetrace.experiment.design import Design
from dyetrace.experiment.model_roles import ModelRoles
from dyetrace.judge import NoRuling
from dyetrace.judge.question import Question
from dyetrace.runner.execution import Observer
from dyetrace.stats.intervals import estimate
from dyetrace.studies.judge_questions import ask_each
from dyetrace.tasks.tables.cells import Cells, Header, field
from dyetrace.tasks.tables.read_table import read_table


@dataclass(frozen=True)
class Example:
    evidence: dict[str, str]
    answer: int


@dataclass(frozen=True)
class Labelled:
    question: Question
    examples: list[Example]
    notes: Sequence[str]
    """Notes on the parts of the file that were not read."""


def read_labelled(path: Path, question: Question) -> Labelled:
    def fit(names: list[str]) -> int:
        fields = set(map(field, names))
        known = fields & {question.column, *question.evidence}
        return len(known) if question.column in fields else 0

    table, examples = read_table(path, Header(fit, f"a column `{question.column}`")), []
    for place, cells in table.rows:
        try:
            row = Cells(cells)
            answer = _answer(row, question)
            examples.append(Example({key: row.required(key) for key in question.evidence}, answer))
        except UsageError as error:
            raise UsageError(f"{path}, {place}: {error}") from None
    if not examples:
        raise UsageError(f"{path} holds no examples.")
    return Labelled(question, examples, table.notes)


def _answer(row: Cells, question: Question) -> int:
    text = re.sub(r"[.,]0+$", "", row.required(question.column))
    if all(isinstance(answer, bool) for answer in question.answers):
        return row.flag(question.column)
    *others, last = allowed = list(map(str, question.answers))
    if text not in allowed:
        raise UsageError(f"`{question.column}` must be {', '.join(others)} or {last}.")
    return int(text)


async def check_judge(
    labelled: Labelled, design: Design, roles: ModelRoles, observer: Observer
) -> dict[str, Any]:
    question, examples = labelled.question, labelled.examples
    for note in labelled.notes:
        observer.note(note)

    async def measure(
        ask: Callable[[Caller, Example], Awaitable[int | NoRuling]],
    ) -> dict[str, Any]:
        given = await ask_each(examples, ask, design.experiment, roles.judge, observer)
        for why, number in Counter(each for each in given if isinstance(each, NoRuling)).items():
            observer.note(f"No answer for {number:,} of the examples: {why}.")
        answers = [None if isinstance(each, NoRuling) else each for each in given]
        return agreement([example.answer for example in examples], answers, question)

    found = await measure(lambda judge, each: question.ask(judge, each.evidence))
    if informed := question.ask_with_facts:
        found["with_facts"] = await measure(lambda j, each: informed(j, each.evidence, each.answer))
    return {"judge": roles.judge.name} | found


def agreement(
    truth: Sequence[int], answers: Sequence[int | None], question: Question
) -> dict[str, Any]:
    """Agreement of the judge's answers with the labels. An unreadable reply counts as wrong."""
    pairs = list(zip(truth, answers, strict=True))
    known, given = Counter(truth), Counter(answers)
    classes: list[dict[str, Any]] = []
    for answer, name in question.answers.items():
        hits = pairs.count((answer, answer))
        classes.append(
            {
                question.column: answer,
                "name": name,
                "n": known[answer],
                "precision": _ratio(hits, given[answer]),
                "recall": _ratio(hits, known[answer]),
                "f1": _ratio(2 * hits, given[answer] + known[answer]),
                "agreement": _ratio(
                    sum(g is not None and (t == answer) == (g == answer) for t, g in pairs),
                    len(pairs),
                ),
            }
        )
    agreed = estimate((str(n), t == g) for n, (t, g) in enumerate(pairs))
    chance = sum(known[answer] * given[answer] for answer in question.answers) / len(pairs) ** 2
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
