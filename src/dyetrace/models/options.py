"""A model as an experiment names it: its provider, its server and its limits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from dyetrace.errors import UsageError, unknown
from dyetrace.models.services import SERVICES

ON_THIS_MACHINE = ("local", "llamacpp")
PROVIDERS = (*SERVICES, *ON_THIS_MACHINE)
PATIENCE = 1800.0


@dataclass(frozen=True)
class ModelOptions:
    """How to reach a model. One on this machine uses only the name."""

    name: str
    base_url: str | None = None
    api_key_env: str | None = None
    timeout: float = 120.0
    retries: int = 5
    patience: float = PATIENCE
    """How many seconds the run waits for an outage to end."""

    def __post_init__(self) -> None:
        provider, _, rest = self.name.partition("/")
        if not rest.strip():
            raise UsageError(
                f"The model {self.name!r} needs a provider and a name: "
                f"{', '.join(f'{name}/NAME' for name in SERVICES)}, "
                "llamacpp/HUB_ID_OR_FILE, or local/HUB_ID_OR_FOLDER."
            )
        if provider not in PROVIDERS:
            raise unknown("model provider", provider, PROVIDERS)
        if not (0 < self.timeout < math.inf and self.retries >= 0 and self.patience >= 0):
            raise UsageError(
                f"{self.name}: timeout must be above 0, and retries and patience at least 0."
            )


def base_url_provider(names: Iterable[str]) -> str:
    """The provider that a run's base URL belongs to. Other providers' keys must not go there."""
    served = [provider for name in names if (provider := name.partition("/")[0]) in SERVICES]
    return served[0] if served and "openai" not in served else "openai"
