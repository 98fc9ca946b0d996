"""The app's own providers, and the variables that send the app to the gateway in their place."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from dyetrace.models.http import Endpoint
from dyetrace.models.openai import DEFAULT_URL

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


@dataclass(frozen=True)
class Provider:
    url_variables: tuple[str, ...]
    """Each of them wins in some framework, so all are set."""
    key_headers: Mapping[str, str]
    """The variables that may hold its key, each with its header if that is no bearer token."""
    default_url: str = ""


PROVIDERS = {
    "openai": Provider(
        ("OPENAI_BASE_URL", "OPENAI_API_BASE", "OPENAI_API_BASE_URL"),
        {"OPENAI_API_KEY": ""},
        DEFAULT_URL,
    ),
    "azure": Provider(
        ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_BASE_URL", "AZURE_API_BASE"),
        {
            "AZURE_OPENAI_API_KEY": "api-key",
            "AZURE_API_KEY": "api-key",
            "AZURE_OPENAI_AD_TOKEN": "",
        },
    ),
    "anthropic": Provider(
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
        {"ANTHROPIC_API_KEY": "x-api-key", "ANTHROPIC_AUTH_TOKEN": ""},
        "https://api.anthropic.com",
    ),
}


def configured(base_url: str | None) -> dict[str, Endpoint]:
    """The providers that the user has given a URL or a key for. Nothing goes to any other."""
    endpoints = {}
    for name, provider in PROVIDERS.items():
        urls = [
            base_url if name == "openai" else None,
            *map(os.environ.get, provider.url_variables),
        ]
        keys = [variable for variable in provider.key_headers if os.environ.get(variable)]
        if url := next(filter(None, urls), provider.default_url if keys else ""):
            variable = next(iter(keys or provider.key_headers))
            # An app's replies are not streamed from the provider, so a long one takes a while.
            endpoints[name] = Endpoint(url, variable, provider.key_headers[variable], timeout=600)
    return endpoints


def real_keys(*more: str) -> set[str]:
    variables = (variable for p in PROVIDERS.values() for variable in p.key_headers)
    return {*(os.environ.get(variable, "").strip() for variable in variables), *more} - {""}


def without_keys(text: str, keys: set[str]) -> str:
    """A key under 8 characters is a placeholder, and would be found in ordinary text."""
    for key in keys:
        text = text.replace(key, STAND_IN_KEY) if len(key) >= 8 else text
    return text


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
        known = inherited.get(variable) or inherited.get(variable.swapcase())
        environment[variable] = f"{known},127.0.0.1" if known else "127.0.0.1"
    return environment | NO_TELEMETRY
