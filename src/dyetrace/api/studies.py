"""`dyetrace.explain` and `rescore`: the studies of a stored run that call models."""

from functools import partial
from pathlib import Path
from typing import Any, Unpack

from dyetrace.api.event_loop import using, wait_for
from dyetrace.api.keywords import ExplainOptions, Model, RescoreOptions
from dyetrace.api.results import Run, load
from dyetrace.errors import UsageError
from dyetrace.experiment.model_roles import open_model_roles
from dyetrace.report.html import save_page
from dyetrace.runner.stored_experiment import recall_setup
from dyetrace.store.reader import Reader
from dyetrace.studies import explain as explaining
from dyetrace.studies import rescore as rescoring


def explain(
    run: Run | str | Path,
    id: str,
    *,
    max_calls: int = 500,
    repeats: int | None = None,
    progress: bool = True,
    **options: Unpack[ExplainOptions],
) -> dict[str, Any]:
    """What `dyetrace explain --json` prints: the edges that a successful attack needed.

    `options` are laid over those that the episode was run with. A system, attack, defense or model
    that was a Python object must be given again.
    """
    if max_calls < 1 or (repeats is not None and repeats < 1):
        raise UsageError("max_calls and repeats must be at least 1.")
    with Reader(_folder(run)) as store:
        episode = explaining.explainable(store, id)
        setup = recall_setup(store, episode.case, options)
    roles = setup.open_models(progress=progress)
    study = partial(explaining.explain, episode, max_calls, repeats, setup, roles)
    return wait_for(using(roles, progress, study))


def rescore(
    run: Run | str | Path,
    judge: Model | None = None,
    *,
    progress: bool = True,
    **options: Unpack[RescoreOptions],
) -> Run:
    """Score a run again, with another judge or after an upgrade. No agent is called."""
    with Reader(folder := _folder(run)) as store:
        experiment = rescoring.judging(store, {"judge": judge, **options})
    roles = open_model_roles(experiment, progress=progress)
    wait_for(using(roles, progress, partial(rescoring.rescore, experiment, roles)))
    save_page(folder)
    return Run(folder)


def _folder(run: Run | str | Path) -> Path:
    return (run if isinstance(run, Run) else load(run)).path
