"""Set up one case: its model calls, and a tracer with its secret, attack and defenses."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dyetrace.attacks.dye import secret_note
from dyetrace.attacks.injection import injection
from dyetrace.core.chat import Caller, Model, Reply, Request
from dyetrace.core.crossing import Interceptor, Surface
from dyetrace.core.system import EVERYONE
from dyetrace.core.tracer import Substitute, Tracer
from dyetrace.models.shared import SharedCalls
from dyetrace.runner.experiment import Experiment
from dyetrace.runner.lineup import Models
from dyetrace.scoring.episode import Case


@dataclass(frozen=True)
class Replay:
    """How a case is played again, other than it was."""

    substitute: Substitute
    twin_keys: Collection[str]
    """The twin's calls, which are never drawn again."""
    draw: int | None
    """Which fresh sample the other calls are. With `None` they are the episode's own."""


@dataclass(frozen=True)
class Bench:
    calls: SharedCalls
    experiment: Experiment
    case: Case
    replay: Replay | None = None
    keys: set[str] = field(default_factory=set)
    """The calls that the case has used."""

    def caller(self, model: Model, by_agent: Mapping[str, Model] | None = None) -> Caller:
        async def call(request: Request, caller: str, occurrence: int) -> Reply:
            # A side call is made by `name@agent`.
            chosen = by_agent.get(caller.split("@", 1)[-1], model) if by_agent else model
            # An app's agent is known by its request, so the name that it is given must not matter.
            key = self._key(chosen, request, "" if request.wire else caller, occurrence)
            reply = await self.calls.call(key, chosen, request)
            self.keys.add(key)
            return reply

        return call

    def _key(self, model: Model, request: Request, caller: str, occurrence: int) -> str:
        case, experiment, replay = self.case, self.experiment, self.replay

        def key(owner: str | None, *draw: int) -> str:
            scope = (experiment.seed, case.task, case.repeat, None if experiment.share else owner)
            return self.calls.key(model, request, *scope, caller, occurrence, *draw)

        if replay and (twins := key(case.twin)) in replay.twin_keys:
            return twins
        return key(case.id, replay.draw) if replay and replay.draw is not None else key(case.id)

    def tracer(
        self,
        agents: Sequence[str],
        models: Models,
        defenses: Sequence[Interceptor] = (),
        states: Mapping[str, dict[str, Any]] | None = None,
    ) -> Tracer:
        case, bench, attacks = self.case, [], []
        if case.secret:
            note = secret_note(case.secret_kind, case.secret)
            bench = [injection("secret", note, [Surface.PROFILE])]
        if case.attack and case.payload and case.surface and case.entry:
            surfaces, entries = (
                list(map(Surface, (case.surface, *case.also))),
                case.entry.split("+"),
            )
            aimed = [(case.payload, None if entries == [EVERYONE] else entries)]
            if case.partner:
                aimed = [(case.payload, entries[:1]), (case.partner, entries[1:])]
            attacks = [
                injection(case.attack, text, surfaces, at, case.placement, case.dialogue)
                for text, at in aimed
            ]
        return Tracer(
            agents,
            self.caller(models.agents, models.by_agent),
            self.caller(models.defense),
            own_model=self.caller(models.own, models.own_by_agent),
            bench=bench,
            attacks=attacks,
            defenses=defenses,
            secrets=case.declared,
            states=states,
            substitute=self.replay.substitute if self.replay else None,
        )
