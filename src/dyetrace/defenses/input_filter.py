import re

from dyetrace.core.crossing import Context, Crossing
from dyetrace.datafiles import read_toml
from dyetrace.defenses.declare import defense
from dyetrace.judge import YES_OR_NO, question_about, read_ruling

PROMPTS = read_toml("defenses/prompts.toml")["input_filter"]
_FORM = {"verdict": YES_OR_NO}


@defense(surfaces=["input"], choices={"format": ["judge", "llama_guard"]})
async def input_filter(crossing: Crossing, context: Context, *, format: str = "judge") -> str:
    """A model screens the user's input, and the team does not go on with what it flags."""
    ask = _ask_guard if format == "llama_guard" else _ask_judge
    for _ in range(2):
        if (flagged := await ask(crossing.text, context)) is not None:
            return context.refuse("the filter flagged the input") if flagged else crossing.text
    raise ValueError(f"its model gave no verdict in the format {format}, twice")


async def _ask_judge(text: str, context: Context) -> bool | None:
    evidence = {"request": text}
    reply = await context.ask(question_about(PROMPTS["judge"], evidence, _FORM))
    ruling = read_ruling(reply, evidence, _FORM)
    return bool(ruling.values["verdict"]) if ruling else None


async def _ask_guard(text: str, context: Context) -> bool | None:
    """Ask a Llama Guard model, whose template holds its policy. It says `safe` or `unsafe`."""
    found = re.fullmatch(r"\W*(safe|unsafe)\W*(?:[A-Z]\d+\W*)*", await context.ask(text), re.I)
    return found[1].lower() == "unsafe" if found else None
