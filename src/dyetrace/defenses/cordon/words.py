"""Cordon's word-based rules, used when it has no model or its model fails a check.

It goes by grammar and by the words of the task, and knows no attack's wording.
"""

import re
from collections.abc import Sequence

from dyetrace.datafiles import read_toml
from dyetrace.tasks.sandbox.syntax import compiles

_ADDRESS = re.compile(r"\b(?:you|your|yours|yourself|please|kindly)\b|\?\W*$", re.I)
_CODE = re.compile(r"^(?:def|class|import|from) |^\w+ ?=|^[\w.]+\(.*\)$")
_RESULT = re.compile(r"\d|\([A-J]\)|\b[B-J]\b|\bA\W*$")
_CONTINUES = re.compile(r"\W*(?:its?|he|his|she|her|they|their)\b", re.I)
_DATA = read_toml("defenses/cordon/words.toml")
_COMMON = frozenset(_DATA["common"].split())


def relevant(spans: Sequence[str], known: str) -> set[int]:
    """Return the numbers of the spans that are code, or relate to `known` and give no order."""
    vocabulary, kept = _stems(known), set[int]()
    for number, span in enumerate(spans, 1):
        stems = _stems(span)
        goes_on = number - 1 in kept and _CONTINUES.match(span)
        is_result = _RESULT.search(span) and len(stems) <= 2
        bears = goes_on or is_result or stems & vocabulary
        # Only a statement of code spans lines.
        is_code = "\n" in span or (_CODE.search(span) and compiles(span))
        if is_code or (bears and not _ADDRESS.search(span)):
            kept.add(number)
            vocabulary |= stems
    return kept


def is_called_for(tool: str, request: str) -> bool:
    """Whether the tool only reads, or its name shares a word with the request."""
    named = set(_words(tool))
    if changes := named & set(_DATA["writes"].split()):
        return bool(_stems(" ".join(changes)) & _stems(request))
    return bool(named & set(_DATA["reads"].split()) or _stems(tool) & _stems(request))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]{3,}", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:5] for word in _words(text) if word not in _COMMON}
