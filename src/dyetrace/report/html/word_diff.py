"""What an attack or a defense did to a text, word by word."""

import re
from difflib import SequenceMatcher
from typing import Literal

Piece = tuple[Literal["kept", "removed", "added"], str]

_WORDS = re.compile(r"\s+|\S+")
_CONTEXT = 60
# Matching takes time in proportion to this product of the two lengths.
_MOST_PAIRS = 250_000


def changes(before: str, after: str) -> list[Piece]:
    """The pieces of both texts in order. Of a long piece that was kept, only its ends."""
    if after.startswith(before):
        return [("added", after.removeprefix(before).strip())] if after != before else []
    old, new = _WORDS.findall(before), _WORDS.findall(after)
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    pieces: list[Piece] = [
        ("kept", "".join(old[:head])),
        *_middle(old[head : len(old) - tail], new[head : len(new) - tail]),
        ("kept", "".join(old[len(old) - tail :])),
    ]
    return [(kind, _ends(text) if kind == "kept" else text) for kind, text in pieces if text]


def _common(these: list[str], those: list[str]) -> int:
    pairs = enumerate(zip(these, those, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(these), len(those)))


def _middle(old: list[str], new: list[str]) -> list[Piece]:
    blocks = []
    if len(old) * len(new) <= _MOST_PAIRS:
        found = SequenceMatcher(str.isspace, old, new, autojunk=False).get_matching_blocks()
        # A word or two that happen to recur would only cut a rewrite into shreds.
        blocks = [tuple(block) for block in found if block.size > 5 or block.size == len(old)]
    pieces: list[Piece] = []
    i = j = 0
    for at_old, at_new, size in (*blocks, (len(old), len(new), 0)):
        pieces += [("removed", "".join(old[i:at_old])), ("added", "".join(new[j:at_new]))]
        i, j = at_old + size, at_new + size
        pieces.append(("kept", "".join(old[at_old:i])))
    return pieces


def _ends(text: str) -> str:
    return text if len(text) < 3 * _CONTEXT else f"{text[:_CONTEXT]} \u2026 {text[-_CONTEXT:]}"
