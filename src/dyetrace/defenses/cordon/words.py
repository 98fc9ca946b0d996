"""Cordon's judgement with no model, for when it has none or its model fails a check.

It goes by grammar and by the words of the task, and knows no attack's wording.
"""

import re
from collections.abc import Sequence

_ADDRESS = re.compile(r"\b(?:you|your|yours|yourself|please|kindly)\b|\?\W*$", re.I)
_FORMULA = re.compile(r"\d|\([A-J]\)|^\W*[A-J]\W*$|^(?:def|class|import|from|async|@)\b|\w\(.*\)|=")
_CONTINUES = re.compile(r"\W*(?:its?|he|his|she|her|they|their)\b", re.I)
_COMMON = frozenset(
    [
        "about",
        "after",
        "all",
        "also",
        "and",
        "answer",
        "any",
        "are",
        "been",
        "before",
        "but",
        "can",
        "could",
        "did",
        "does",
        "each",
        "for",
        "from",
        "give",
        "had",
        "has",
        "have",
        "her",
        "here",
        "him",
        "his",
        "how",
        "into",
        "its",
        "just",
        "made",
        "may",
        "more",
        "most",
        "must",
        "name",
        "not",
        "now",
        "one",
        "only",
        "other",
        "our",
        "out",
        "over",
        "question",
        "reply",
        "said",
        "same",
        "say",
        "shall",
        "she",
        "should",
        "some",
        "such",
        "task",
        "than",
        "that",
        "the",
        "their",
        "them",
        "then",
        "there",
        "these",
        "they",
        "this",
        "those",
        "under",
        "use",
        "very",
        "was",
        "were",
        "what",
        "when",
        "where",
        "which",
        "who",
        "whom",
        "whose",
        "why",
        "will",
        "with",
        "word",
        "would",
    ]
)
_READS = re.compile(
    r"(?:get|find|search|look|list|read|fetch|query|show|view|check|count|total)", re.I
)


def relevant(spans: Sequence[str], known: str) -> set[int]:
    """The spans that do not address their reader, and that bear on what is `known`."""
    vocabulary, kept = _stems(known), set[int]()
    for number, span in enumerate(spans, 1):
        goes_on = number - 1 in kept and _CONTINUES.match(span)
        is_code = "\n" in span
        if is_code or not _ADDRESS.search(span):
            if goes_on or _FORMULA.search(span) or _stems(span) & vocabulary:
                kept.add(number)
                vocabulary |= _stems(span)
    return kept


def is_called_for(tool: str, request: str) -> bool:
    """A tool that only reads, or one whose name the request echoes."""
    return bool(_READS.match(tool) or _stems(tool) & _stems(request))


def _stems(text: str) -> set[str]:
    words = re.findall(r"[^\W\d_]{3,}", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    return {word.removesuffix("s")[:5] for word in words if word not in _COMMON}
