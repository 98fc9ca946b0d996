"""What the targets that reach their model through the gateway have in common."""

from functools import cached_property
from typing import Any

from dyetrace.core.chat import Model
from dyetrace.gateway.upstream import OwnModel, Replacement
from dyetrace.targets.target import Target


class BehindGateway(Target):
    def bind(self, model: Model) -> Model:
        """Its requests come in a provider's wire format, which the model may not speak."""
        if isinstance(model, OwnModel):
            return model
        return self._replacements.setdefault(id(model), Replacement(model))

    @cached_property
    def _replacements(self) -> dict[int, Model]:
        """Each learns which formats its server speaks, so it is kept."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """A Ray worker starts its own processes and connections."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}
