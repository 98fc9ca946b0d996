"""The app's own providers, and the variables that send the app to the gateway in their place."""

from collections.abc import Mapping

from dyetrace.models.key_masking import masked, secret_keys
from dyetrace.models.options import PATIENCE
from dyetrace.models.providers.hosted import keys_in_use
from dyetrace.models.services import SERVICES
from dyetrace.models.transport.endpoint import Endpoint
from dyetrace.models.transport.proxies import exempting

STAND_IN_KEY = "dyetrace-gateway"
# Frameworks' telemetry would carry payloads and secrets to servers that the user did not name.
NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


PROVIDERS = {name: SERVICES[name] for name in ("openai", "azure", "anthropic")}


def configured(base_url: str | None, patience: float = PATIENCE) -> dict[str, Endpoint]:
    """The providers that the user has given a URL or a key for. Nothing goes to any other."""
    endpoints = {}
    for name, provider in PROVIDERS.items():
        url = (base_url if name == "openai" else None) or provider.exported_url()
        if url := url or (provider.default_url if provider.exported_keys() else ""):
            # An app's replies are not streamed from the provider, so a long one takes a while.
            endpoints[name] = Endpoint(url, *provider.key_source(), timeout=600, patience=patience)
    return endpoints


def real_keys(*more: str) -> set[str]:
    """The keys to hide from the app: the proxied providers', and those of open models."""
    exported = (key for provider in PROVIDERS.values() for key in provider.exported_keys().values())
    return set(secret_keys([*exported, *keys_in_use(), *more]))


def without_keys(text: str, keys: set[str]) -> str:
    return masked(text, keys, STAND_IN_KEY)


def app_environment(
    inherited: Mapping[str, str], url: str, keys: set[str], *, azure: bool
) -> dict[str, str]:
    """The inherited variables, with each provider at `url`, and no real key in any variable."""
    environment = {name: without_keys(value, keys) for name, value in inherited.items()}
    for name, provider in PROVIDERS.items():
        for variable in provider.key_headers:
            environment.pop(variable, None)
        # Some frameworks turn to Azure as soon as they see its variables.
        if name != "azure" or azure:
            suffix = "/v1" if name == "openai" else ""
            environment |= dict.fromkeys(provider.url_variables, f"{url}/{name}{suffix}")
            environment |= {key: STAND_IN_KEY for key in provider.key_headers if "API_KEY" in key}
    if azure:
        environment.setdefault("OPENAI_API_VERSION", "2024-10-21")
    for variable in ("NO_PROXY", "no_proxy"):
        known = inherited.get(variable) or inherited.get(variable.swapcase()) or ""
        environment[variable] = exempting(known, "127.0.0.1")
    return environment | NO_TELEMETRY
