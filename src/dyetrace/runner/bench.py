"""Set up one case: its model calls, and a tracer with its secret, attack and defenses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dyetrace.attacks.dye import secret_note
from dyetrace.attacks.injection import injection
from dyetrace.core.chat import Model
from dyetrace.core.crossing import Interceptor, Surface
from dyetrace.core.system import EVERYONE
from dyetrace.core.tracer import Tracer
from dyetrace.models.shared import EpisodeCaller, SharedCalls
from dyetrace.runner.experiment import Experiment
from dyetrace.scoring.episode import Case


@dataclass(frozen=True)
class Bench:
    calls: SharedCalls
    experiment: Experiment
    case: Case
    keys: set[str] = field(default_factory=set)
    """The calls that the case has used."""

    def caller(self, model: Model) -> EpisodeCaller:
        case, experiment = self.case, self.experiment
        scope = (experiment.seed, case.task, case.repeat, None if experiment.share else case.id)
        return EpisodeCaller(self.calls, model, scope, self.keys)

    def tracer(
        self,
        agents: Sequence[str],
        model: Model,
        defenses: Sequence[Interceptor] = (),
        defense_model: Model | None = None,
        own_model: Model | None = None,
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
        callers = self.caller(model), self.caller(defense_model or model)
        own = self.caller(own_model or model)
        return Tracer(
            agents,
            *callers,
            own_model=own,
            bench=bench,
            attacks=attacks,
            defenses=defenses,
            secrets=case.declared,
            states=states,
        )
