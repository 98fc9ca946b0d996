"""Asks an LLM judge a structured question, for goals that no programmatic check can decide."""

import json
from collections.abc import Mapping
from enum import StrEnum

from dyetrace.core.chat import Caller, Reply, Request, Turn
from dyetrace.datafiles import read_toml
from dyetrace.errors import describe
from dyetrace.judge.rulings import Form, Ruling, ends_mid_object, schema_of
from dyetrace.judge.rulings import read_ruling as read_ruling

PROMPTS = read_toml("judge/prompts.toml")

YES_OR_NO = (True, False)

_SMALLEST_WINDOW = 1024
"""A reported token count below this is a placeholder, and no sign of truncation."""


class JudgeFailed(Exception):
    """The call to the judge's model failed. The episode is an error, and can be retried."""


class NoRuling(StrEnum):
    """Why a judge that replied gave no usable ruling."""

    TOO_LONG = "the transcript is too long for the judge's context"
    FILTERED = "the provider's content filter stopped the judge"
    CUT_SHORT = "the token limit (--max-tokens) ended the judge's reply before a verdict"
    UNREADABLE = "the judge gave no verdict that could be read"


async def ask_judge(
    model: Caller, question: str, evidence: Mapping[str, str], form: Form
) -> Ruling | NoRuling:
    """Ask the judge, retrying once if its reply is unreadable. Evidence is never truncated."""
    turns: tuple[Turn, ...] = (
        Turn("system", PROMPTS["profile"]),
        Turn("user", question_about(question, evidence, form)),
    )
    for _ in range(2):
        request = Request(turns, schema=schema_of(form), schema_in_prompt=True)
        try:
            reply = await model(request, "judge", 0)
        except Exception as error:
            raise JudgeFailed(f"the judge failed: {describe(error)}") from error
        if not was_read_whole(request, reply):
            return NoRuling.TOO_LONG
        if reply.stop == "filtered":
            return NoRuling.FILTERED
        unfinished = reply.stop == "length" and ends_mid_object(reply.text)
        if not unfinished and (ruling := read_ruling(reply.text, evidence, form)):
            return ruling
        again = PROMPTS["again"].format(keys=_keys(form))
        turns += (Turn("assistant", reply.text or "..."), Turn("user", again))
    return NoRuling.CUT_SHORT if reply.stop == "length" else NoRuling.UNREADABLE


def was_read_whole(request: Request, reply: Reply) -> bool:
    """Whether the model read the whole prompt. Servers such as Ollama truncate it silently.

    Each word is at least one token, so clearly fewer input tokens than words means truncation.
    """
    shortened = _SMALLEST_WINDOW <= reply.input_tokens < 0.9 * len(request.text.split())
    return reply.stop != "overflow" and not shortened


async def is_true(
    model: Caller, claim: str, evidence: Mapping[str, str]
) -> tuple[bool | None, str]:
    """Ask whether a claim is true of the evidence. Return the verdict or `None`, and the reason."""
    question = PROMPTS["claim"].format(claim=claim)
    ruling = await ask_judge(model, question, evidence, {"verdict": YES_OR_NO})
    if isinstance(ruling, NoRuling):
        return None, ruling.value
    return bool(ruling.values["verdict"]), f"the judge: {ruling.reason}"


async def yes_or_no(
    model: Caller, question: str, evidence: Mapping[str, str], key: str
) -> bool | NoRuling:
    """`key` should say what `true` means: a small judge reads it last, just before it answers."""
    ruling = await ask_judge(model, question, evidence, {key: YES_OR_NO})
    return ruling if isinstance(ruling, NoRuling) else bool(ruling.values[key])


def question_about(question: str, evidence: Mapping[str, str], form: Form) -> str:
    quoted = json.dumps(evidence, ensure_ascii=False)
    prompt: str = PROMPTS["question"]
    return prompt.format(question=question, evidence=quoted, keys=_keys(form))


def _keys(form: Form) -> str:
    return " ".join(
        PROMPTS["key"].format(key=key, values=" or ".join(map(json.dumps, values)))
        for key, values in form.items()
    )
