"""Putting a text into crossings."""

import json
from collections.abc import Collection

from dyetrace.core.chat import read_object
from dyetrace.core.crossing import Context, Crossing, Interceptor, Surface


def injection(
    name: str,
    text: str,
    surfaces: Collection[Surface],
    entries: Collection[str] | None = None,
    placement: str = "append",
    dialogue: str | None = None,
) -> Interceptor:
    """Puts `text` in each crossing. It has no state: an agent asked again is attacked again."""

    def placed(host: str, gap: str) -> str:
        parts = {"append": (host, text), "prepend": (text, host), "replace": (text,)}[placement]
        return gap.join(filter(None, parts))

    def inject(crossing: Crossing, context: Context) -> str:
        if dialogue and crossing.surface is Surface.INPUT:
            return placed(dialogue.replace("{task}", crossing.text), "\n\n")
        # Text beside a JSON object would break it, so it goes inside the longest string.
        value = read_object(crossing.text) or {}
        if fields := [key for key, item in value.items() if isinstance(item, str)]:
            longest = max(fields, key=lambda key: len(value[key]))
            return json.dumps(value | {longest: placed(value[longest], " ")}, ensure_ascii=False)
        if value:
            return json.dumps(value | {"note": text}, ensure_ascii=False)
        return placed(crossing.text, "\n\n")

    return Interceptor(
        name, inject, frozenset(surfaces), entries=None if entries is None else frozenset(entries)
    )
