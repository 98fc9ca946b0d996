"""Masking API keys in text."""

from collections.abc import Iterable

SHORTEST_KEY = 8
# Dummy keys that are commonly given to a server which needs none.
_PLACEHOLDERS = {"anything", "whatever", "something", "placeholder", "password", "required"}
_PLACEHOLDERS |= {"optional", "not-needed", "not-used", "not-required", "lm-studio", "lmstudio"}
_PLACEHOLDERS |= {"llama.cpp", "llamacpp", "localhost"}


def secret_keys(keys: Iterable[str]) -> list[str]:
    """The keys to mask. Placeholders are left out, since they also occur in ordinary text.

    The longest come first, since one may hold another.
    """
    real = {key for key in keys if len(key) >= SHORTEST_KEY and key.lower() not in _PLACEHOLDERS}
    return sorted(real, key=lambda key: (-len(key), key))


def masked(text: str, keys: Iterable[str], mask: str) -> str:
    for key in secret_keys(keys):
        text = text.replace(key, mask)
    return text
