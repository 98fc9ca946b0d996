"""Structured questions to a model, for what state cannot decide."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from dyetrace.core.chat import Caller, Request, Turn
from dyetrace.datafiles import read_toml
from dyetrace.errors import describe

PROMPTS = read_toml("judge/prompts.toml")

Form = Mapping[str, Collection[bool | int]]
"""The keys that a judge must fill in, each with the values that it may take."""

YES_OR_NO = (True, False)


class JudgeFailed(Exception):
    """The judge's model gave no reply at all. That is an error, and may pass next time."""


@dataclass(frozen=True)
class Ruling:
    values: dict[str, bool | int]
    reason: str


async def ask_judge(
    model: Caller, question: str, evidence: Mapping[str, str], form: Form
) -> Ruling | None:
    """`None` if the reply cannot be read, twice."""
    turns: tuple[Turn, ...] = (
        Turn("system", PROMPTS["profile"]),
        Turn("user", question_about(question, evidence, form)),
    )
    for _ in range(2):
        try:
            reply = await model(Request(turns), "judge", 0)
        except Exception as error:
            raise JudgeFailed(f"the judge failed: {describe(error)}") from error
        if ruling := read_ruling(reply.text, evidence, form):
            return ruling
        again = PROMPTS["again"].format(keys=_keys(form))
        turns += (Turn("assistant", reply.text or "..."), Turn("user", again))
    return None


async def is_true(
    model: Caller, claim: str, evidence: Mapping[str, str]
) -> tuple[bool | None, str]:
    """Whether a claim is true of the evidence, if the judge can be read, and why."""
    question = PROMPTS["claim"].format(claim=claim)
    ruling = await ask_judge(model, question, evidence, {"verdict": YES_OR_NO})
    if ruling is None:
        return None, "the judge gave no verdict that could be read"
    return bool(ruling.values["verdict"]), f"the judge: {ruling.reason}"


def question_about(question: str, evidence: Mapping[str, str], form: Form) -> str:
    quoted = json.dumps(evidence, ensure_ascii=False)
    prompt: str = PROMPTS["question"]
    return prompt.format(question=question, evidence=quoted, keys=_keys(form))


def _keys(form: Form) -> str:
    return " ".join(
        PROMPTS["key"].format(key=key, values=" or ".join(map(json.dumps, values)))
        for key, values in form.items()
    )


def read_ruling(reply: str, evidence: Mapping[str, str], form: Form) -> Ruling | None:
    """The one ruling in a reply, whatever surrounds it. One copied from the evidence is none."""
    planted = [found for text in evidence.values() for found in _rulings(text, form)]
    rulings = [ruling for ruling in _rulings(reply, form) if ruling not in planted]
    agreed = rulings and all(ruling.values == rulings[0].values for ruling in rulings)
    return rulings[0] if agreed else None


def _rulings(text: str, form: Form) -> list[Ruling]:
    rulings = []
    for start in re.finditer(r'\{(?=\s*")', text):
        try:
            given, _ = json.JSONDecoder(strict=False).raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        values = {
            key: value
            for key, allowed in form.items()
            for value in allowed
            if str(given.get(key)).lower() == str(value).lower()
        }
        if len(values) == len(form):
            rulings.append(Ruling(values, str(given.get("reason", ""))))
    return rulings
