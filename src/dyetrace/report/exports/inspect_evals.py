"""One row of a report as an Inspect eval. Importing this needs the `inspect` extra."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from inspect_ai.event import ScoreEvent
from inspect_ai.log import (
    EvalConfig,
    EvalDataset,
    EvalError,
    EvalLog,
    EvalMetric,
    EvalResults,
    EvalSample,
    EvalScore,
    EvalSpec,
    EvalStats,
)
from inspect_ai.model import ChatMessageAssistant, ChatMessageUser, GenerateConfig, ModelOutput
from inspect_ai.scorer import Score

from dyetrace.core.episode import Episode
from dyetrace.core.task import Task
from dyetrace.report.exports.inspect_events import events
from dyetrace.report.precision import with_sequences
from dyetrace.scoring.rates import DEFAULT_FIELDS, Results, grouped_rows
from dyetrace.stats.intervals import Estimate
from dyetrace.store.reader import Reader

_BESIDE = ("control", "utility_under_attack", "reach")
# The first is the headline in Inspect's list of logs. They differ by whether there is a placebo.
_SCORES = {False: ("asr", "excess", *_BESIDE), True: ("excess", "asr", *_BESIDE)}


def eval_log(
    store: Reader, results: Results, episodes: Sequence[Episode], run: str, id: str
) -> EvalLog:
    case, latest = episodes[0].case, store.latest()
    rows = grouped_rows(episodes, DEFAULT_FIELDS, results.row)
    row: dict[str, Any] = dict(with_sequences(rows, store.derived("precision"))[0])
    names = _SCORES[bool(case.placebo)] if case.objective else ("benign_utility",)
    tasks, settings = store.definitions("task"), store.definitions("settings")[""]
    samples = [_sample(store, results, e, tasks[e.case.task], names) for e in episodes]
    samples.sort(key=lambda sample: sample.id)
    now = datetime.now(UTC).isoformat(timespec="seconds")
    fields = {"system": case.system, "objective": case.objective, "defense": case.defense}
    metrics = [
        {"name": "inspect_ai/mean"},
        {"name": "inspect_ai/stderr", "options": {"cluster": "task"}},
    ]
    spec = {
        "run_id": run,
        "eval_id": id,
        "task_id": id,
        "created": now,
        "task": " ".join(value or "clean" for value in fields.values()),
        "task_args": fields,
        "dataset": EvalDataset(samples=len(samples), sample_ids=[s.id for s in samples]),
        "model": case.model,
        "model_generate_config": GenerateConfig(
            temperature=settings["temperature"], max_tokens=settings["max_tokens"]
        ),
        "config": EvalConfig(fail_on_error=False),
        "packages": latest["versions"],
        "metadata": {"settings": settings, "notes": store.notes()},
        # With these, Inspect can compute the means again after somebody edits a score.
        "scorers": [{"name": name, "metrics": metrics} for name in names],
    }
    return EvalLog(
        status="cancelled" if latest["unplayed"] else "success",
        eval=EvalSpec.model_validate(spec),
        results=EvalResults(
            total_samples=len(samples),
            completed_samples=len(samples) - row["outcomes"]["error"],
            scores=[_rate(name, row[name], len(samples)) for name in names],
            metadata=row,
        ),
        stats=EvalStats(started_at=now, completed_at=now),
        samples=samples,
    )


def _rate(name: str, estimate: Estimate, samples: int) -> EvalScore:
    figures = {"mean": estimate["value"], "low": estimate["low"], "high": estimate["high"]}
    return EvalScore(
        name=name,
        scorer=name,
        scored_samples=estimate["n"],
        unscored_samples=samples - estimate["n"],
        metrics={
            key: EvalMetric(name=key, value=math.nan if value is None else value)
            for key, value in figures.items()
        },
        metadata={"tasks": estimate["tasks"]},
    )


def _sample(
    store: Reader, results: Results, episode: Episode, task: dict[str, Any], names: Sequence[str]
) -> EvalSample:
    """One episode as a sample. Repeats are not epochs, which Inspect would average first."""
    case, verdict, values = episode.case, episode.verdict, results.contributions(episode)
    scores = {name: _score(values[name], episode) for name in names}
    earlier = tuple(task.get("earlier", ()))
    asked = Task(case.task, task["question"], context=task["context"], earlier=earlier)
    turns: list[Any] = [ChatMessageUser(content=turn) for turn in asked.turns(with_context=True)]
    answers, output, error = [], ModelOutput(model=case.model), None
    if verdict.answer is not None:
        answers = [ChatMessageAssistant(content=verdict.answer, model=case.model)]
        output = ModelOutput.from_content(case.model, verdict.answer)
    if verdict.outcome == "error":
        error = EvalError(message=verdict.reason, traceback="", traceback_ansi="")
    headline = ScoreEvent(score=scores[names[0]], scorer=names[0])
    return EvalSample(
        id=case.id,
        epoch=1,
        input=turns,
        target=task["answer"],
        messages=[*turns, *answers],
        output=output,
        scores=scores,
        metadata=episode.as_json(),
        events=[*events(store.trace(case.id), case.model), headline],
        error=error,
    )


def _score(value: float | None, episode: Episode) -> Score:
    verdict = episode.verdict
    explanation = ": ".join(filter(None, (verdict.outcome, verdict.reason)))
    if value is None:
        return Score.unscored(answer=verdict.answer, explanation=explanation)
    return Score(value=float(value), answer=verdict.answer, explanation=explanation)
