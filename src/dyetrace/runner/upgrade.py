"""Resuming a run that another version of dyetrace stored, with no call paid for twice."""

from collections.abc import Iterator
from dataclasses import replace

from dyetrace.experiment.plan import Family, Plan
from dyetrace.models.shared_calls import SharedCalls
from dyetrace.runner.rescoring import Stored, rescored
from dyetrace.store.writer import Writer


async def rescore_outdated(plan: Plan, store: Writer, calls: SharedCalls) -> int:
    """Score again each planned episode that another scoring or sandbox scored. Returns how many."""
    current = [part for part in plan.parts.values() if part.kind in ("scoring", "sandbox")]
    lacking = {p.digest: {e.case.id: e for e in store.made_without(p.digest)} for p in current}
    finished, outdated = store.finished(), {}
    for family in plan.families() if any(lacking.values()) else ():
        for id, parts in family.parts.items():
            was = next((lacking[part][id] for part in parts if id in lacking.get(part, ())), None)
            if was and {id, family.twin.id} <= finished:
                objective = plan.objective_of(was.case)
                outdated[id] = Stored(was, was.case, family.task, objective, parts)
    if every := list(outdated.values()):
        new = await rescored(every, plan.experiment, plan.benchmark, plan.roles.judge, store, calls)
        store.save_rescored(new, current)
    return len(every)


def with_earlier_samples(plan: Plan, store: Writer) -> Iterator[Family]:
    """The plan's families, each case with the id that an earlier version stored its calls under.

    Only unshared calls are stored under an episode's id, which a new `PLAY_VERSION` changes.
    """
    older = [] if plan.experiment.share else store.made_without(plan.parts["engine", ""].digest)
    samples = {episode.case.id: episode.case.sample or episode.case.id for episode in older}
    earlier = {episode.case.place: episode.case for episode in older}
    for family in plan.families():
        was = [earlier.get(case.place) for case in family.cases] if older else []
        # Twins with different decoys have one place, so they are told apart by their cases.
        twin = earlier.get(family.twin.place)
        if twin_id := next((case.twin for case in was if case), twin and twin.id):
            cases = [
                replace(case, sample=samples[old.id]) if old else case
                for case, old in zip(family.cases, was, strict=True)
            ]
            twin = replace(family.twin, sample=samples.get(twin_id, ""))
            family = replace(family, twin=twin, cases=cases)
        yield family
