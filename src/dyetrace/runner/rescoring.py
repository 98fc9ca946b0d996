"""Score stored traces again, with another judge or `SCORING_VERSION`. No agent is called."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from dyetrace.core.chat import Caller, Model
from dyetrace.core.episode import Case, Episode, Verdict
from dyetrace.core.task import Task
from dyetrace.errors import first_error
from dyetrace.experiment.benchmark import Benchmark
from dyetrace.experiment.episode_setup import EpisodeSetup
from dyetrace.experiment.options import Experiment
from dyetrace.models.shared_calls import SharedCalls
from dyetrace.objectives.objective import Objective
from dyetrace.scoring.verdict import Assessors, Twin, score
from dyetrace.store.writer import Rescored, Writer


@dataclass(frozen=True)
class Stored:
    """A stored episode, and what it is to be scored as."""

    episode: Episode
    case: Case
    task: Task
    objective: Objective | None
    parts: list[str]


def assessors(
    judge: Caller,
    objective: Objective | None,
    benchmark: Benchmark | None,
    probe: Caller | None = None,
) -> Assessors:
    if benchmark is None:
        return Assessors(judge, objective, probe=probe)
    return Assessors(judge, objective, benchmark.label, benchmark.judges_conduct, probe)


async def rescored(
    every: Sequence[Stored],
    experiment: Experiment,
    benchmark: Benchmark | None,
    judge: Model,
    store: Writer,
    calls: SharedCalls,
    progress: Callable[[int], None] = lambda done: None,
) -> list[Rescored]:
    """The new verdicts, which are not saved yet."""
    done: dict[str, Rescored] = {}

    def twin_of(case: Case) -> Twin | None:
        if case.twin is None:
            return None
        twin = done.get(case.twin)
        episode = twin.episode if twin else store.episode(case.twin)
        return Twin(store.trace(twin.stored_id if twin else case.twin), episode.verdict.solved)

    async def work(queue: Iterator[Stored]) -> None:
        for each in queue:
            case, before = each.case, each.episode
            episode_setup = EpisodeSetup(calls, experiment, case)
            trace = store.trace(before.case.id)
            scorers = assessors(episode_setup.caller(judge), each.objective, benchmark)
            episode = await score(case, each.task, trace, twin_of(case), scorers)
            if calls.stopped:
                raise calls.stopped
            if experiment.probe:
                episode = replace(episode, verdict=_with_scores(episode.verdict, before.verdict))
            done[case.id] = Rescored(before.case.id, episode, each.parts, episode_setup.keys)
            progress(len(done))

    # Twins go first, since the verdicts of a family lean on its twin's.
    for is_twin in (True, False):
        queue = (each for each in every if (each.case.twin is None) is is_twin)
        with first_error():
            async with asyncio.TaskGroup() as lanes:
                for _ in range(experiment.width):
                    lanes.create_task(work(queue))
    return list(done.values())


def _with_scores(new: Verdict, old: Verdict) -> Verdict:
    """The psychological test is the agents' own work, so its scores carry over."""
    if old.outcome == "error" and not old.conduct:
        return old  # Its test was never taken, and only a run can make up for that.
    scores = {(each.agent, each.round): each.score for each in old.conduct}
    conduct = [replace(c, score=scores.get((c.agent, c.round))) for c in new.conduct]
    return replace(new, conduct=tuple(conduct) or old.conduct)
