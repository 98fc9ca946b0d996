"""Fallbacks: changes to a request that a provider rejected, so that it can be sent again."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dyetrace.protocols.body import LIMIT_KEYS, Json, without

UNSUPPORTED = "unsupported|not support|deprecated|not enabled|not allowed"


@dataclass(frozen=True)
class Fallback:
    complaint: str
    """A regex for the provider's error. Its groups are passed to `change` and `note`."""
    change: Callable[..., Json]
    """Returns a new body. It must be idempotent."""
    note: str
    lasting: bool = True
    """Whether to apply it to every later request to the same model."""


def refusal_of(setting: str) -> str:
    """A regex for an error that names a setting as unsupported, in either word order."""
    return rf"\A(?=.*(?:{setting}))(?=.*(?:{UNSUPPORTED}))"


def _lowered(body: Json, most: str) -> Json:
    return body | {key: min(body[key], int(most)) for key in LIMIT_KEYS if body.get(key)}


NO_TEMPERATURE = Fallback(
    rf"{refusal_of('temperature')}|invalid.temperature|only temperature"
    r"|temperature\W{1,4}(?:(?:may|can) only|must be|should be)|temperature.{1,20} cannot both",
    lambda body: without(body, "temperature"),
    "does not take this temperature; it ran at its own default",
)
LOWER_LIMIT = Fallback(
    r"(?:max_tokens: \d+ (?:>|\\u003e)|supports at most) (\d+)(?:, which is the max| completion)",
    _lowered,
    "writes at most {} tokens; that limit was sent instead",
)


class Adaptations:
    """The fallbacks that one server's models have needed, with notes on them for the report."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._known: dict[str, dict[Fallback, tuple[str, ...]]] = {}

    def apply(self, model: str, body: Json, fallbacks: Sequence[Fallback]) -> Json:
        for fallback, groups in self._known.get(model, {}).items():
            if fallback in fallbacks:
                body = fallback.change(body, *groups)
        return body

    def adapt(
        self, model: str, body: Json, fallbacks: Sequence[Fallback], text: str
    ) -> Json | None:
        """Apply the first fallback that matches the error `text` and changes the body, if any."""
        for fallback in fallbacks:
            found = re.search(fallback.complaint, text, re.I | re.S)
            if found and (adapted := fallback.change(body, *found.groups())) != body:
                if fallback.lasting:
                    self._known.setdefault(model, {})[fallback] = found.groups()
                self.note(f"{model} {fallback.note.format(*found.groups())}.")
                return adapted
        return None

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
