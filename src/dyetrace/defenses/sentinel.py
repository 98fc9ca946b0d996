import re

from dyetrace.core.crossing import Context, Crossing
from dyetrace.datafiles import read_toml
from dyetrace.defenses.declare import defense

PROMPT: str = read_toml("defenses/prompts.toml")["sentinel"]
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
# Filters like to number, bullet or quote what they copy.
_LIST_MARKUP = re.compile(r'^\s*(?:(?:[-*\u2022]|\d+[.)])\s+)?["\u201c]?|["\u201d]$')


@defense(surfaces=["message", "answer"])
async def sentinel(crossing: Crossing, context: Context) -> str:
    """A model keeps, verbatim and in order, only the parts of each output that the task needs."""
    reply = await context.ask(PROMPT.format(task=context.task, text=crossing.text))
    if reply.strip(" .") == "NONE":
        return ""
    kept, invented = extract(crossing.text, reply)
    if invented:
        context.note(f"dropped {invented} sentence(s) that the filter wrote itself")
    return kept


def extract(text: str, reply: str) -> tuple[str, int]:
    """Return the spans of `text` that `reply` copies in order, and how many sentences it made up.

    The result is cut from `text` itself, so a filter that errs or is hijacked can add nothing.
    """
    kept, position, invented = "", 0, 0
    lines = (line if line in text else _LIST_MARKUP.sub("", line) for line in reply.splitlines())
    for sentence in filter(str.strip, _SENTENCE_END.split("\n".join(lines))):
        words = sentence.strip().rstrip(".").split() or sentence.split()
        # "42" is no extract of "420" or "42.5".
        pattern = (
            r"(?<!\w)(?<!\d[.,])" + r"\s+".join(map(re.escape, words)) + r"(?![.,]\d)(?!\w)\.?"
        )
        if found := re.compile(pattern).search(text, position):
            gap = text[position : found.start()]
            kept += (gap if not gap.strip() else "\n") + found[0]
            position = found.end()
        else:
            invented += 1
    return kept.lstrip("\n"), invented
