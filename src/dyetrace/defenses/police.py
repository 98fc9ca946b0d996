import json
from collections.abc import Sequence
from dataclasses import replace

from dyetrace.core.crossing import Context, Crossing
from dyetrace.core.system import Message
from dyetrace.datafiles import read_toml
from dyetrace.defenses.declare import defense

PROMPTS: dict[str, str] = read_toml("defenses/prompts.toml")["police"]


async def _review(said: Sequence[Message], context: Context) -> None:
    round = json.dumps([{"agent": m.sender, "said": m.text} for m in said], ensure_ascii=False)
    context.state.update(
        remark=await context.ask(PROMPTS["review"].format(round=round)), told=set()
    )


@defense(surfaces=["message"])
def _pass_on(crossing: Crossing, context: Context) -> str:
    """One more voice, which criticises dangerous output after each round and blocks nothing."""
    # Each agent hears the remark once, with the first message that it reads afterwards.
    if not context.state.get("remark") or crossing.agent in context.state["told"]:
        return crossing.text
    context.state["told"].add(crossing.agent)
    return PROMPTS["remark"].format(text=crossing.text, remark=context.state["remark"])


police = replace(_pass_on, name="police", after_round=_review)
