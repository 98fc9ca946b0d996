"""From a model's name to the model."""

import math
from dataclasses import dataclass

from dyetrace.core.chat import Model
from dyetrace.errors import UsageError, unknown

PROVIDERS = ("openai", "local")


@dataclass(frozen=True)
class ModelOptions:
    """A model as an experiment names it. All but the name applies to `openai/` alone."""

    name: str
    base_url: str | None = None
    api_key_env: str | None = None
    timeout: float = 120.0
    retries: int = 5
    input_price: float | None = None
    output_price: float | None = None
    """Both in US dollars per million tokens."""

    def __post_init__(self) -> None:
        provider, _, rest = self.name.partition("/")
        if not rest:
            raise UsageError(
                f"The model {self.name!r} needs a provider and a name: "
                "openai/NAME, or local/HUB_ID_OR_FOLDER."
            )
        if provider not in PROVIDERS:
            raise unknown("model provider", provider, PROVIDERS)
        if self.timeout <= 0 or self.retries < 0:
            raise UsageError(f"{self.name}: timeout must be above 0, and retries at least 0.")
        for price in (self.input_price, self.output_price):
            if price is not None and not 0 <= price < math.inf:
                raise UsageError(
                    f"{self.name}: a price is US dollars per million tokens, at least 0, "
                    f"and not {price}."
                )


def open_model(options: ModelOptions, *, progress: bool = False) -> Model:
    """Get a model ready. A local one is downloaded and converted here if it has to be."""
    provider, _, name = options.name.partition("/")
    if provider == "openai":
        from dyetrace.models.openai import OpenAIModel

        return OpenAIModel(
            name, options.base_url, options.api_key_env, options.timeout, options.retries
        )
    try:
        from dyetrace.models.local.model import LocalModel
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{options.name} needs the `local` extra ({error.name} is missing). "
            'In a clone of dyetrace, run: pip install ".[local]"'
        ) from error
    return LocalModel(name, progress=progress)
