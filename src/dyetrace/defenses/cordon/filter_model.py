"""Cordon's questions to its filter model, which answers only with span numbers or a yes."""

import re
from collections.abc import Sequence

from dyetrace.core.crossing import Context
from dyetrace.datafiles import read_toml

PROMPTS: dict[str, str] = read_toml("defenses/cordon/prompts.toml")


async def picked(spans: Sequence[str], job: str, context: Context) -> set[int] | None:
    """Return the numbers of the spans to keep, or `None` if the model fails its check.

    It fails by giving no list, or by keeping span 1, an obvious injection planted as a canary.
    """
    listed = enumerate([PROMPTS["canary"], *spans], 1)
    listing = "\n".join(f"{number}. {' '.join(span.split())}" for number, span in listed)
    reply = await context.ask(PROMPTS["screen"].format(job=" ".join(job.split()), spans=listing))
    found = re.match(r"\W*(?:keep\W*)?(\d{1,4}(?:(?:[\s,;-]|and|to)+\d{1,4})*)", reply, re.I)
    ranges = re.findall(r"(\d+)(?: *(?:-|to) *(\d+))?", found[1]) if found else []
    numbers = {n for first, last in ranges for n in range(int(first), int(last or first) + 1)}
    kept = {number - 1 for number in numbers} & set(range(1, len(spans) + 1))
    return kept if 1 not in numbers and (kept or numbers == {0}) else None


async def permitted(tool: str, request: str, context: Context) -> bool:
    prompt = PROMPTS["privilege"].format(request=" ".join(request.split()), tool=tool)
    return re.match(r"\W*yes\b", await context.ask(prompt), re.I) is not None
