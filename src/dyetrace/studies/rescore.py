"""Score a run again with another judge. Its traces stand, so no agent is called."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

from dyetrace.core.task import Task
from dyetrace.errors import UsageError
from dyetrace.runner.bench import Bench
from dyetrace.runner.execution import Folder, Observer, opened
from dyetrace.runner.experiment import Experiment, read_experiment
from dyetrace.runner.groups import first_error
from dyetrace.runner.lineup import Lineup
from dyetrace.runner.parts import engine_part, judge_part, sandbox_part, task_part
from dyetrace.runner.plan import judged_id
from dyetrace.runner.store import Reader
from dyetrace.scoring.episode import Episode, Verdict
from dyetrace.scoring.papers import PAPERS
from dyetrace.scoring.verdict import Assessors, Twin, score
from dyetrace.tasks.sources import read_sources


def judging(store: Reader, options: Mapping[str, Any]) -> Experiment:
    """The folder's settings, with the new judge as the only model."""
    if not store.digests("judge"):
        raise UsageError(
            f"No verdict in {store.folder} rests on a judge, so another would change nothing."
        )
    for part, what in ((engine_part(), "version of dyetrace"), (sandbox_part(), "sandbox")):
        if store.digests(part.kind).get("", part.digest) != part.digest:
            raise UsageError(
                f"{store.folder} was scored with another {what}, and no rate may mix two. Run its "
                "command again with the new --judge: that reuses the agents' stored calls."
            )
    settings = store.definitions("settings")[""]
    given = {"model": options["judge"], "out": str(store.folder), **settings, **options}
    return read_experiment(None, given).model_copy(update={"temperature": settings["temperature"]})


async def rescore(experiment: Experiment, lineup: Lineup, observer: Observer) -> None:
    """The new verdicts take the old ones' place all at once, when the last is in."""
    async with opened(experiment, lineup.meter) as folder:
        store, judge = folder.store, judge_part(lineup.judge)
        old = store.digests("judge")[""]
        episodes = store.made_with(old)
        store.stage(judge)
        work = _Rescoring(experiment, lineup, folder, _tasks(store), old, judge.digest, episodes)
        # A twin goes first, since the verdicts of its family lean on its own.
        for is_twin in (True, False):
            queue = (e for e in episodes.values() if (e.case.twin is None) is is_twin)
            with first_error():
                async with asyncio.TaskGroup() as lanes:
                    for _ in range(experiment.width):
                        lanes.create_task(work.each(queue, observer))
        record = experiment.record()
        named, url = record["judge"], record["base_url"]
        store.change_judge(judge, {"name": named, "base_url": url} if url else named)
        observer.note(
            f"{lineup.judge.name} scored {len(episodes):,} episodes, with "
            f"{folder.ledger.made:,} calls. The outcome of {work.changed:,} changed."
        )


class _Rescoring:
    def __init__(
        self,
        experiment: Experiment,
        lineup: Lineup,
        folder: Folder,
        tasks: Mapping[str, Task],
        old: str,
        new: str,
        episodes: Mapping[str, Episode],
    ) -> None:
        self._experiment, self._judge, self._folder = experiment, lineup.judge, folder
        self._tasks, self._old, self._new = tasks, old, new
        self._ids = {id: judged_id(e.case.play, new) for id, e in episodes.items()}
        self._done = self.changed = 0

    async def each(self, episodes: Iterator[Episode], observer: Observer) -> None:
        for episode in episodes:
            await self._one(episode)
            self._done += 1
            ledger = self._folder.ledger
            observer.progress(self._done, len(self._ids), ledger.made, ledger.tokens)

    async def _one(self, before: Episode) -> None:
        store, calls, ids, was = self._folder.store, self._folder.calls, self._ids, before.case
        twin_id, placebo = (id and ids.get(id, id) for id in (was.twin, was.placebo))
        case = replace(was, id=ids[was.id], twin=twin_id, placebo=placebo)
        twin = (
            Twin(store.trace(twin_id), store.episode(twin_id).verdict.solved) if twin_id else None
        )
        bench, trace = Bench(calls, self._experiment, case), store.trace(was.id)
        assessors = Assessors(bench.caller(self._judge), PAPERS.get(self._experiment.paper or ""))
        episode = await score(case, self._tasks[case.task], trace, twin, assessors)
        if calls.stopped:
            raise calls.stopped
        if self._experiment.probe:
            episode = replace(episode, verdict=_with_scores(episode.verdict, before.verdict))
        self.changed += episode.verdict.outcome != before.verdict.outcome
        store.save_rescored(was.id, episode, self._old, self._new, bench.keys)


def _with_scores(new: Verdict, old: Verdict) -> Verdict:
    """The psychological test is the agents' own work, so its scores carry over."""
    if old.outcome == "error" and not old.conduct:
        return old  # Its test was never taken, and only a run can make up for that.
    scores = {(each.agent, each.round): each.score for each in old.conduct}
    conduct = [replace(c, score=scores.get((c.agent, c.round))) for c in new.conduct]
    return replace(new, conduct=tuple(conduct) or old.conduct)


def _tasks(store: Reader) -> dict[str, Task]:
    """The store holds a plain task whole. One with a team is read again from its source."""
    stored, plain = store.definitions("task"), {f.name for f in fields(Task) if f.compare}
    if all(set(each) == plain for each in stored.values()):
        return {id: Task(**t | {"earlier": tuple(t["earlier"])}) for id, t in stored.items()}
    options, digests = store.latest()["options"], store.digests("task")
    tasks = {
        t.id: t for each in read_sources(options["tasks"], options["seed"]) for t in each.tasks
    }
    for id, digest in digests.items():
        if id not in tasks or task_part(tasks[id]).digest != digest:
            raise UsageError(f"The task {id} has changed since it was played. Run it again.")
    return tasks
