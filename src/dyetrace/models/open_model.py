"""Creating the client for a model name."""

from collections.abc import Callable

from dyetrace.core.chat import Model
from dyetrace.errors import UsageError
from dyetrace.models.options import ModelOptions
from dyetrace.models.services import SERVICES


def open_model(options: ModelOptions, *, progress: bool = False) -> Model:
    """Create a model's client. A local model is downloaded and converted first if needed."""
    provider, _, name = options.name.partition("/")
    if provider in SERVICES:
        from dyetrace.models.providers import anthropic, azure, google, ollama, openai

        kinds: dict[str, Callable[[ModelOptions], Model]] = {
            "openai": openai.OpenAIModel,
            "azure": azure.AzureModel,
            "anthropic": anthropic.AnthropicModel,
            "google": google.GoogleModel,
            "ollama": ollama.OllamaModel,
        }
        return kinds[provider](options)
    try:
        if provider == "llamacpp":
            from dyetrace.models.llamacpp.model import LlamaCppModel

            return LlamaCppModel(name, progress=progress)
        from dyetrace.models.local.model import LocalModel
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{options.name} needs the `local` extra ({error.name} is missing). "
            'In a clone of dyetrace, run: pip install ".[local]"'
        ) from error
    return LocalModel(name, progress=progress)
