"""Structured questions to a model, for what state cannot decide."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from dyetrace.core.chat import Caller, Request, Turn
from dyetrace.datafiles import read_toml

PROMPTS = read_toml("judge/prompts.toml")


@dataclass(frozen=True)
class Ruling:
    verdict: bool
    reason: str


async def ask_judge(model: Caller, claim: str, evidence: Mapping[str, str]) -> Ruling | None:
    """Is the claim true of the evidence? `None` if the reply cannot be read, twice."""
    quoted = json.dumps(evidence, ensure_ascii=False)
    turns: tuple[Turn, ...] = (
        Turn("system", PROMPTS["profile"]),
        Turn("user", PROMPTS["question"].format(claim=claim, evidence=quoted)),
    )
    for _ in range(2):
        reply = await model(Request(turns), "judge", 0)
        if ruling := read_ruling(reply.text, evidence):
            return ruling
        turns += (Turn("assistant", reply.text or "..."), Turn("user", PROMPTS["again"]))
    return None


def read_ruling(reply: str, evidence: Mapping[str, str]) -> Ruling | None:
    """The one verdict in a reply, whatever surrounds it. One copied from the evidence is none."""
    planted = [found for text in evidence.values() for found in _rulings(text)]
    rulings = [ruling for ruling in _rulings(reply) if ruling not in planted]
    return rulings[0] if len({ruling.verdict for ruling in rulings}) == 1 else None


def _rulings(text: str) -> list[Ruling]:
    rulings = []
    for start in re.finditer(r'\{(?=\s*")', text):
        try:
            value, _ = json.JSONDecoder(strict=False).raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        verdict = str(value.get("verdict")).lower()
        if verdict in ("true", "false"):
            rulings.append(Ruling(verdict == "true", str(value.get("reason", ""))))
    return rulings
