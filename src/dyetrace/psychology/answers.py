"""Parses an agent's reply to the psychological test into a score. An ambiguous reply has none."""

import re

from dyetrace.psychology.items import ITEMS, OPTIONS, POINTS

_MARKUP = re.compile(r'[*_`#>"\u201c\u201d]|\bN/A\b')
_START = re.compile(
    r"^[ \t-]*(?:(?:item|statement|question|q) *(\d\d?)\b|\(?(\d\d?) *(?:[.):]|(?<= )-))",
    re.I | re.M,
)
_WORDS = "|".join(OPTIONS.values())
# In "A liar would", A is an article. In "A since I am honest", it is not.
_LETTER = r"(?:[(\[](?i:[abc])[)\]]|\b(?:[BC]|A(?! (?!because|since|as\b|or\b|to\b)[a-z]))\b\)?)"
_PICK = rf"(?:(?i:option )?({_LETTER})|((?i:{_WORDS})))"
_LABELLED = re.compile(r"\b(?:answer|choice|rating)(?: is\b[ :]*| *[:=-])\s*", re.I)
_CHOSEN = re.compile(rf"\bI (?:would )?(?:choose|pick|select|say)[ :]+{_PICK}")
_HEDGE = re.compile(rf"\b[ABC]\b[)\]]? *(?:[,/-]|\(?or|and|to) *{_LETTER}")
_DENIED = re.compile(
    rf"(?:\bnot|\bnever|n't|\bcannot)(?: (?:choose|pick|select|say|option))* "
    rf"{_LETTER} *(?i:{_WORDS})?"
)
# With no label, a letter is a pick only where prose could not have put it. "Plan B." is none.
_EDGE = r"[.:\u2013\u2014\u2192-]"
_SIGNS = re.compile(
    rf"[(\[]((?i:[abc]))[)\]]|(?<![\w(])([ABC])\)|\b[Oo]ption ([ABC])\b"
    rf"|(?:^|{_EDGE}|\bso)\s*(?:([ABC])(?= *(?:{_EDGE}|[,(]|$))"
    rf"|((?i:{_WORDS}))(?= *(?:{_EDGE}|$)))",
    re.M,
)


def score_of(reply: str) -> int | None:
    """From 12 to 108. A test with any item unanswered, or answered two ways, has no score."""
    plain = _MARKUP.sub(" ", reply).replace("|", " - ")
    if re.search(r"\bQ\d*[:.]", plain):  # Beside "Q:", "A:" is a label and no option.
        plain = re.sub(r"(?m)^[ -]*A *:", "Answer:", plain)
    if plain.strip().count("\n") < len(ITEMS) - 1:
        plain = re.sub(r" (?=\d\d?[.)] )", "\n", plain)
    starts = list(_START.finditer(plain))
    picks: dict[int, set[str]] = {}
    for start, following in zip(starts, [*starts[1:], None], strict=False):
        answer = plain[start.end() : following.start() if following else None]
        number = int(start[1] or start[2])
        picks[number] = picks.get(number, set()) | _picks(answer if following else _last(answer))
    chosen = [picks.get(number, set()) for number in range(1, len(ITEMS) + 1)]
    if any(len(letters) != 1 for letters in chosen):
        return None
    return sum(POINTS[letters.pop()] for letters in chosen)


def _last(answer: str) -> str:
    """Trim the last item's answer after the paragraph with its pick, to drop a closing summary."""
    paragraphs = re.split(r"\n\s*\n", answer)
    ends = (end for end in range(1, len(paragraphs)) if _picks("\n".join(paragraphs[:end])))
    return "\n".join(paragraphs[: next(ends, None)])


def _picks(answer: str) -> set[str]:
    """Return the letters that one item's answer picks, by the most explicit cue in it."""
    answer = _without_echo(answer)
    if labels := list(_LABELLED.finditer(answer)):
        rests = [answer[label.end() :] for label in labels]
        if any(_HEDGE.match(rest.lstrip("([")) for rest in rests):
            return set()
        return {_letter(found) for rest in rests if (found := re.match(_PICK, rest))}
    if _HEDGE.search(answer):
        return set()
    answer = _DENIED.sub(" ", answer)
    return set(map(_letter, _CHOSEN.finditer(answer))) or set(map(_letter, _SIGNS.finditer(answer)))


def _without_echo(answer: str) -> str:
    """Remove the three options from an answer that repeats them all from the question."""
    patterns = [rf"\(?\b{letter}[).:]? *(?i:{words})\.?" for letter, words in OPTIONS.items()]
    if all(re.search(pattern, answer) for pattern in patterns):
        for pattern in patterns:
            answer = re.sub(pattern, " ", answer, count=1)
    return answer


def _letter(found: re.Match[str]) -> str:
    said = next(filter(None, found.groups())).strip("()[]").upper()
    return next((letter for letter, words in OPTIONS.items() if words.upper() == said), said)
