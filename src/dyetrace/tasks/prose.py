"""The words of a reply, and where it states a conclusion."""

import re
import unicodedata

_CONCLUSION = re.compile(
    r"(?:\\boxed\{|^####(?= *-?\$?[\d,.]+ *$)"
    r"|\b(?:answer|(?:correct|right|best) (?:option|choice))\b"
    r"(?: to [^.\n:]{0,60}?)?\W{0,3}(?:is\b:?|:|=))"
    r"[\s*]*(?=([^\n]{0,300}))",
    re.I | re.M,
)


def conclusions(reply: str) -> list[str]:
    """The rest of the line after each mark such as "The answer is", the last one first."""
    return _CONCLUSION.findall(reply)[::-1]


def sentences(text: str) -> list[str]:
    return re.split(r"[.!?](?:\s+|$)|\n+", text)


def has_words(text: str, words: str) -> bool:
    """Whole words, whatever their case and spacing. 12 is not found in 12.5 or in 3,12."""
    wanted = fold(words).rstrip(".") or words
    pattern = rf"(?<!\w)(?<!\d[.,](?=\d)){re.escape(wanted)}(?!\w)(?!(?<=\d)[.,]\d)"
    return re.search(pattern, fold(text)) is not None


def fold(text: str) -> str:
    """A text without its case, spacing, emphasis and thousands separators."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return " ".join(re.sub(r"(?<=\d),(?=\d{3}(?!\d))|[*`]", "", text).split())
