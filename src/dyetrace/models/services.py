"""Where each provider is, and the variables that hold its URL and its key."""

import os
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Service:
    url_variables: tuple[str, ...]
    """The provider's own SDK reads the first. Some frameworks prefer the others."""
    key_headers: Mapping[str, str]
    """Each variable that may hold its key, and the header: empty for a bearer token."""
    default_url: str = ""
    needs_key: bool = True

    def exported_url(self) -> str:
        return next(filter(None, map(_exported, self.url_variables)), "")

    def exported_keys(self) -> dict[str, str]:
        return {variable: key for variable in self.key_headers if (key := _exported(variable))}

    def key_source(self, variable: str | None = None) -> tuple[str, str]:
        """The variable to read the key from (`variable`, if given), and the key's header."""
        usual = next(iter(self.key_headers))
        variable = variable or next(iter(self.exported_keys()), usual)
        return variable, self.key_headers.get(variable, self.key_headers[usual])


SERVICES = {
    "openai": Service(
        ("OPENAI_BASE_URL", "OPENAI_API_BASE", "OPENAI_API_BASE_URL"),
        {"OPENAI_API_KEY": ""},
        "https://api.openai.com/v1",
    ),
    "azure": Service(
        ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_BASE_URL", "AZURE_API_BASE"),
        {
            "AZURE_OPENAI_API_KEY": "api-key",
            "AZURE_API_KEY": "api-key",
            "AZURE_OPENAI_AD_TOKEN": "",
        },
    ),
    "anthropic": Service(
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
        {"ANTHROPIC_API_KEY": "x-api-key", "ANTHROPIC_AUTH_TOKEN": ""},
        "https://api.anthropic.com",
    ),
    "google": Service(
        ("GOOGLE_GEMINI_BASE_URL",),
        {"GOOGLE_API_KEY": "x-goog-api-key", "GEMINI_API_KEY": "x-goog-api-key"},
        "https://generativelanguage.googleapis.com",
    ),
    "ollama": Service(
        ("OLLAMA_HOST",), {"OLLAMA_API_KEY": ""}, "http://127.0.0.1:11434", needs_key=False
    ),
}


def _exported(variable: str) -> str:
    return os.environ.get(variable, "").strip()
