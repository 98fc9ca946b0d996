"""What a scan learned of an app, read back from its folder."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from dyetrace.core.chat import Settings
from dyetrace.errors import UsageError
from dyetrace.gateway.discovery import Graph
from dyetrace.gateway.reading import marks_of
from dyetrace.gateway.roster import Roster, Rule
from dyetrace.gateway.tap import Wiring
from dyetrace.guard.frames import Frame, frames_in
from dyetrace.objectives.forbidden import Forbidden
from dyetrace.runner.store import Reader

_RUNS_READ = 20


@dataclass(frozen=True)
class Scanned:
    """The defaults are those of an app that was never scanned."""

    wiring: Wiring = field(default_factory=lambda: Wiring(Roster({})))
    frames: Mapping[str, Frame] = field(default_factory=dict)
    settings: Settings = field(default_factory=lambda: Settings(temperature=None))
    """Of the defenses' calls."""
    defenses: Collection[str] = ()
    had_secrets: bool = False
    edges: Collection[tuple[str, str]] = ()


def read_scanned(folder: Path) -> Scanned:
    with Reader(folder.expanduser()) as store:
        apps = store.apps()
        options = store.latest()["options"]
        if len(apps) != 1 or "agents" not in options:
            raise UsageError(f"--scan takes the folder of one app's scan, and {folder} is not one.")
        clean = {e.case.task: e.case.id for e in store.episodes() if e.case.twin is None}
        frames = frames_in(map(store.trace, sorted(clean.values())[:_RUNS_READ]))
        defenses = list(store.definitions("defense"))
    graph = TypeAdapter(Graph).validate_python(apps[0]["graph"])
    rules = {name: Rule(**rule) for name, rule in options["agents"].items()}
    forbidden = {Forbidden.read(rule).tool for rule in options["forbid"]}
    wiring = Wiring(
        Roster(rules, graph.names(rules)),
        marks_of(options["retrieved"], options["memory"]),
        handoffs=set(graph.handoffs) - forbidden,
        allowed=options["allow_tool"],
        agents=[agent.name for agent in graph.agents],
    )
    settings = Settings(options["temperature"], options["max_tokens"])
    return Scanned(wiring, frames, settings, defenses, bool(options["secret"]), graph.edges)
