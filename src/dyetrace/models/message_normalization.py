"""Rewriting a request for an API that has stricter turn rules or lacks a feature."""

import json
from collections.abc import Iterable, Iterator, Sequence

from dyetrace.core.chat import Turn
from dyetrace.datafiles import read_toml
from dyetrace.protocols.body import Json

PROMPTS: dict[str, str] = read_toml("models/prompts.toml")


def dialogue(turns: Sequence[Turn]) -> tuple[str, list[Turn]]:
    """The system prompt, and the other turns: none empty, the user's first, the model's not last.

    These APIs refuse an empty turn, and take a last turn of the model's as a start to continue.
    """
    system = paragraphs(turn.text for turn in turns if turn.role == "system")
    rest = [
        turn
        for turn in turns
        if turn.role == "tool" or (turn.role != "system" and (turn.tool_calls or turn.text.strip()))
    ]
    if not rest or rest[0].role != "user":
        rest.insert(0, Turn("user", PROMPTS["opening"]))
    if rest[-1].role == "assistant":
        rest.append(Turn("user", PROMPTS["closing"]))
    return system, rest


def alternating(sides: Iterable[tuple[str, list[Json]]], key: str) -> list[Json]:
    """Messages from (role, parts), with the parts of neighbours of one role joined under `key`."""
    messages: list[Json] = []
    for role, parts in sides:
        if messages and messages[-1]["role"] == role:
            messages[-1][key] += parts
        else:
            messages.append({"role": role, key: list(parts)})
    return messages


def with_calls(parts: Iterable[Json], kind: str, calls: Iterable[Json]) -> Iterator[Json]:
    """A signed reply's parts, with those of type `kind` changed into the turn's own calls.

    Those are the model's calls, less any that were withheld, and mended where the API would
    refuse them.
    """
    left = iter(calls)
    for part in parts:
        if part["type"] != kind:
            yield part
        elif call := next(left, None):
            yield part | call


def call_in_words(must_call: str) -> str:
    return PROMPTS["any_tool"] if must_call == "*" else PROMPTS["tool"].format(name=must_call)


def schema_in_words(schema: Json) -> str:
    return PROMPTS["schema"].format(schema=json.dumps(schema, ensure_ascii=False))


def paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(text for text in texts if text.strip())
