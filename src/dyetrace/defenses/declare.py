"""The `@defense` decorator, and the parsing of a defense's settings."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from dyetrace.core.crossing import Interceptor, Surface
from dyetrace.core.system import summary_of
from dyetrace.errors import UsageError, unknown


def defense(
    *, surfaces: Iterable[str], choices: Mapping[str, Sequence[str]] | None = None
) -> Callable[[Callable[..., str | Awaitable[str]]], Interceptor]:
    """Declare a defense: a function, plain or async, from a crossing and its context to text.

    It is called on each crossing of `surfaces`, and returns the text to pass on. An empty text
    withholds the crossing. If it raises, the episode is an `error`. Its keyword-only parameters
    are its settings, and `choices` lists the values that some of them may take.
    """
    names = [surfaces] if isinstance(surfaces, str) else list(surfaces)
    if not names:
        raise UsageError("A defense needs at least one surface.")
    for name in names:
        if name not in list(Surface):
            raise unknown("surface", name, map(str, Surface))

    def declare(function: Callable[..., str | Awaitable[str]]) -> Interceptor:
        watched, summary = frozenset(map(Surface, names)), summary_of(function)
        return Interceptor(function.__name__, function, watched, summary, choices=choices or {})

    return declare


def settings_of(defense: Interceptor) -> dict[str, Any]:
    parameters = inspect.signature(defense.intercept).parameters.values()
    keywords = (each for each in parameters if each.kind is each.KEYWORD_ONLY)
    return {p.name: p.default for p in keywords if isinstance(p.default, bool | int | float | str)}


def configured(defense: Interceptor, settings: Iterable[str]) -> Interceptor:
    """Apply settings such as `threshold=20`. Non-default ones are added to the defense's name."""
    defaults, values = settings_of(defense), {}
    settings = list(settings)
    for limit in (setting for setting in settings if setting.startswith("edges=")):
        settings.remove(limit)
        return _limited(configured(defense, settings), limit.removeprefix("edges="))
    for key, _, text in (setting.partition("=") for setting in settings):
        if key not in defaults:
            raise unknown(f"setting of {defense.name}:", key, [*defaults, "edges"])
        kind = type(defaults[key])
        allowed = ["true", "false"] if kind is bool else defense.choices.get(key, [text])
        if text not in allowed:
            raise unknown(f"{key} of {defense.name}:", text, allowed)
        try:
            values[key] = text == "true" if kind is bool else kind(text)
        except ValueError:
            example = f"{defense.name},{key}={defaults[key]}"
            raise UsageError(
                f"{text!r} is no {key} for {defense.name}. Write it as {example}."
            ) from None
    changed = {key: value for key, value in sorted(values.items()) if value != defaults[key]}
    if not changed:
        return defense
    name = ",".join([defense.name, *(f"{key}={_written(value)}" for key, value in changed.items())])
    if hook := defense.after_round:
        taken = changed.keys() & inspect.signature(hook).parameters
        defense = replace(
            defense, after_round=partial(hook, **{k: changed[k] for k in sorted(taken)})
        )
    return replace(defense, name=name, intercept=partial(defense.intercept, **changed))


def edge_list(edges: Iterable[Sequence[str]]) -> str:
    """Format edges as the value of the `edges` setting."""
    return ",".join(sorted(map(":".join, edges)))


def _limited(defense: Interceptor, text: str) -> Interceptor:
    pairs = [pair.partition(":") for pair in text.split(",")]
    if defense.edges or not all(sender and receiver for sender, _, receiver in pairs):
        raise UsageError(
            f"Cannot read edges={text}. Give it once, as SENDER:RECEIVER with commas between, "
            "such as sentinel,edges=researcher:reviewer,reviewer:writer."
        )
    if Surface.MESSAGE not in defense.surfaces:
        raise UsageError(f"{defense.name} does not act on messages, so it cannot take edges.")
    edges = frozenset((sender, receiver) for sender, _, receiver in pairs)
    return replace(defense, name=f"{defense.name},edges={edge_list(edges)}", edges=edges)


def _written(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
