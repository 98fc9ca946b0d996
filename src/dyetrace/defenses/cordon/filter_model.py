"""Asking the filter model. It only ever picks numbers or says yes, and is checked as it does."""

import re
from collections.abc import Sequence

from dyetrace.core.crossing import Context
from dyetrace.datafiles import read_toml

PROMPTS: dict[str, str] = read_toml("defenses/cordon/prompts.toml")


async def picked(spans: Sequence[str], job: str, context: Context) -> set[int] | None:
    """`None` if the model gives no list, or keeps the plain order that is planted as span 1.

    A model that is too weak for the job, or that obeys the text and keeps everything, shows so.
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
