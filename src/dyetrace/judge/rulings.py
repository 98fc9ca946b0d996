"""Parses the JSON ruling in a judge's reply, tolerating common syntax mistakes."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

Form = Mapping[str, Collection[bool | int | str]]
"""The keys that a judge must fill in, each with the values that it may take."""

_OPENING = re.compile(r'\{(?=[\s*]*")')
# Bold around a key or a value, Python's True and False, and a comma too many. Strings are kept.
_TYPO = re.compile(r'("(?:[^"\\]|\\.)*+"?)|\b(True|False)\b|\*+|,(?=\s*\})', re.S)
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=list)
_LONGEST = 2_000
"""The longest malformed object to repair. With no limit, repairs would take quadratic time."""


@dataclass(frozen=True)
class Ruling:
    values: dict[str, bool | int | str]
    reason: str


def schema_of(form: Form) -> dict[str, Any]:
    """The JSON Schema of a ruling. The reason comes first, so the verdict can follow from it."""
    properties: dict[str, Any] = {"reason": {"type": "string"}}
    for key, values in form.items():
        kind = {bool: "boolean", int: "integer", str: "string"}[type(next(iter(values)))]
        properties[key] = {"type": kind} | ({} if kind == "boolean" else {"enum": [*values]})
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties} | closed


def read_ruling(reply: str, evidence: Mapping[str, str], form: Form) -> Ruling | None:
    """Return the reply's ruling, or `None` if several conflict. Copies of evidence are ignored."""
    if not (rulings := list(_rulings(reply, form))):
        return None
    planted = [found for text in evidence.values() for found in _rulings(text, form)]
    rulings = [ruling for ruling in rulings if ruling not in planted]
    agreed = rulings and all(ruling.values == rulings[0].values for ruling in rulings)
    return rulings[0] if agreed else None


def ends_mid_object(reply: str) -> bool:
    """Whether a reply stops inside what may have been another ruling."""
    return reply.rfind("{") > reply.rfind("}")


def _rulings(text: str, form: Form) -> Iterator[Ruling]:
    if not all(key in text.lower() for key in form):
        return
    for start in _OPENING.finditer(text):
        pairs = [(_bare(key), value) for key, value in _object_at(text, start.start())]
        # An object that gives a key twice holds two rulings.
        for given in (dict(pairs), dict(reversed(pairs))):
            values = {
                key: value
                for key, allowed in form.items()
                for value in allowed
                if _bare(given.get(key)) == _bare(value)
            }
            if len(values) == len(form):
                reason = given.get("reason")
                yield Ruling(values, reason if isinstance(reason, str) else "")


def _object_at(text: str, start: int) -> list[tuple[str, object]]:
    try:
        try:
            pairs, _ = _DECODER.raw_decode(text, start)
        except ValueError:
            rest = text[start : start + _LONGEST]
            pairs, _ = _DECODER.raw_decode(_TYPO.sub(lambda s: s[1] or (s[2] or "").lower(), rest))
    except (ValueError, RecursionError):
        return []
    return list(pairs)


def _bare(value: object) -> str:
    return "" if isinstance(value, list) else str(value).strip(" *").lower().removesuffix(".0")
