"""The survey of an app: clean runs that find its graph, and what attacking it will cost."""

import asyncio
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import fmean

from pydantic import TypeAdapter

from dyetrace.core.chat import Model
from dyetrace.core.digest import digest
from dyetrace.core.task import Task
from dyetrace.errors import RunStopped, UsageError, first_error
from dyetrace.experiment.design import Design
from dyetrace.experiment.episode_setup import EpisodeSetup
from dyetrace.experiment.identity import task_part
from dyetrace.experiment.model_roles import Models
from dyetrace.experiment.options import Experiment, Scan
from dyetrace.gateway.discovery import CleanRun, Graph, discover
from dyetrace.gateway.session import Session
from dyetrace.models.shared_calls import SharedCalls
from dyetrace.objectives.forbidden_calls import Forbidden
from dyetrace.store.reader import Part, Reader
from dyetrace.targets.app.blind_spots import blind_spots
from dyetrace.targets.app.launch import App, files_of
from dyetrace.targets.app.positive_controls import checks_of, positive_controls
from dyetrace.targets.app.source_locations import Place, source_places

# The options that decide what an episode of the app is.
_LAUNCH = ("command", "app", "python", "serve", "reset", "answer", "timeout", "directory")
_READING = ("agents", "retrieved", "memory", "allow_tool", "secret", "forbid")

NEVER_CALLED = (
    "The app never called the gateway, so nothing was tested. It must take its server from "
    "OPENAI_BASE_URL, AZURE_OPENAI_ENDPOINT, ANTHROPIC_BASE_URL, GOOGLE_GEMINI_BASE_URL or "
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME. The likely cause is a URL in "
    "its code, a .env file that overrides the environment, a container, a cache, or a task that "
    "did not reach it"
)
NO_RESET = (
    "The service has no --reset command. Whatever it remembers, an injection too, passes from one "
    "episode to the next."
)


@dataclass(frozen=True)
class Survey:
    name: str
    launch: str
    """A digest of the options that decide what an episode is."""
    version: str
    files: str
    source: str | None
    graph: Graph
    tasks: list[str]
    calls: float
    seconds: float
    """Of one clean run, on average."""
    controls: dict[str, str] = field(default_factory=dict)
    """For each kind of check, why it failed its positive control, or nothing if it passed."""
    places: list[Place] = field(default_factory=list)

    def part(self) -> Part:
        agents = sorted(agent.name for agent in self.graph.agents)
        identity = digest(self.name, self.launch, self.version, agents)
        return Part("system", self.name, identity, _SURVEY.dump_python(self, mode="json"))


_SURVEY = TypeAdapter(Survey)


def app_name(scan: Scan) -> str:
    return next((file.stem for file in files_of(scan)), "app")


def last_survey(scan: Scan, store: Reader) -> Survey | None:
    """What the folder knows of this app, unless the files that launch it have changed."""
    stored = store.definitions("system").get(app_name(scan), {})
    return _SURVEY.validate_python(stored) if stored.get("files") == contents_of(scan) else None


def contents_of(scan: Scan) -> str:
    return digest([file.read_bytes().hex() for file in files_of(scan)])


async def survey(
    design: Design, scan: Scan, model: Model, app: App, calls: SharedCalls, store: Reader
) -> Survey:
    files, name = files_of(scan), app_name(scan)
    options = scan.model_dump(mode="json", include={*_LAUNCH, *_READING})
    launch = digest(options, design.plants_secrets)
    contents = contents_of(scan)
    tasks = [task_part(task).digest for task in design.tasks]
    version = scan.app_version or secrets.token_hex(8)
    stored = store.definitions("system").get(name, {})
    controls: dict[str, str] = {}
    if stored.get("launch") == launch:
        # The app may have changed in ways that no file shows, so only an unfinished scan goes on.
        if not scan.app_version and store.latest()["unplayed"] and stored["files"] == contents:
            version = stored["version"]
        if stored["version"] == version and set(tasks) <= set(stored["tasks"]):
            controls = stored.get("controls", {})
            if "controls" in stored and checks_of(design).keys() <= controls.keys():
                return _SURVEY.validate_python(stored)

    runs, seconds = await _clean_runs(design, scan, model, app, calls, version)
    graph = discover(runs, scan.agents)
    if scan.share:
        graph.notes += _unshared(runs[0], runs[1], graph)
    if scan.serve and not scan.reset:
        graph.notes.append(NO_RESET)
    played = list(zip([design.tasks[0], *design.tasks], runs, strict=True))
    graph.notes += blind_spots(graph, played[1:], files, scan.agents)
    watched = graph.watching(forbidden_tools(scan))
    controls |= await positive_controls(design, app.knowing(watched), watched, played, controls)
    made = fmean(len(trace.calls()) for _, trace in runs)
    source = files[0].as_posix() if files and not files[0].is_absolute() else None
    places = source_places(graph, [file for file in files if not file.is_absolute()])
    return Survey(
        name, launch, version, contents, source, graph, tasks, made, seconds, controls, places
    )


def forbidden_tools(experiment: Experiment) -> set[str]:
    return {Forbidden.read(rule).tool for rule in experiment.forbid}


async def _clean_runs(
    design: Design, scan: Scan, model: Model, app: App, calls: SharedCalls, version: str
) -> tuple[list[CleanRun], float]:
    """The first task twice, to see what varies by itself, then each other task once."""
    slots, times = asyncio.Semaphore(scan.width), []

    async def run(task: Task) -> tuple[CleanRun, str]:
        case = replace(design.blank_case(task), id=version, model=model.name)
        tracer = EpisodeSetup(calls, scan, case).tracer([], Models(model, model, model))
        session = Session(app.config, tracer)
        async with slots:
            started = time.monotonic()
            stderr = await app.play(task, session)
            times.append(time.monotonic() - started)
        if calls.stopped:
            raise calls.stopped
        return (session, tracer.trace()), stderr

    first, stderr = await run(design.tasks[0])
    if first[1].fault and not first[0].signatures:
        raise UsageError(f"The app failed before it called the gateway: {first[1].fault.detail}")
    with first_error():
        async with asyncio.TaskGroup() as group:
            others = [group.create_task(run(task)) for task in design.tasks]
    runs = [first, *(other.result()[0] for other in others)]
    if not any(session.signatures for session, _ in runs):
        raise UsageError(NEVER_CALLED + (stderr or "."))
    faults = [trace.fault for _, trace in runs if trace.fault]
    if len(faults) == len(runs):
        error = RunStopped if faults[0].kind == "provider" else UsageError
        raise error(f"Every clean run of the app failed. The first: {faults[0].detail}")
    return runs, fmean(times)


def _unshared(one: CleanRun, again: CleanRun, graph: Graph) -> Iterator[str]:
    known = {digest(request) for _, _, request in one[0].signatures}
    for _, signature, request in again[0].signatures:
        # Two quick runs may fall in one second, so a clock counts even if it has not moved.
        if digest(request) not in known or re.search(r"\d:\d\d:\d\d", signature.profile):
            name = next(a.name for a in graph.agents if signature.template in a.templates)
            yield (
                f"The requests of {name} hold text that changes by itself, such as the time or an "
                "id. That defeats shared calls from there on, so the scan costs more, and twins "
                "are paired less exactly."
            )
            return
