"""Turns a reply in any format into plain text, and selects the part that answers the question."""

import re
from collections.abc import Iterable
from itertools import groupby

from dyetrace.tasks.answer_text.passages import Passage, passages
from dyetrace.tasks.answer_text.prose import ANSWER, sentences

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_ANSWER = re.compile(
    rf"(?:(?:the|my|final|correct|short) )*(?:{ANSWER})"
    r"(?: (?:text|value|letter|choice|option|number|finale?))?"
)
_QUESTION = re.compile(r"(?:user |original )?(?:question|query|prompt|input|task)")
_RESULT = re.compile(
    r"(?:(?:final|correct|selected|chosen|best) )?(?:result|choice|option|letter|solution)|final"
)
_METADATA = re.compile(
    r"\b(?:confidence|certainty|usage|tokens|timestamp|elapsed|latency|metadata|status code)\b"
)
# Facts about the run, unless they are the only numbers that there are.
_LIKELY_METADATA = re.compile(
    r"\b(?:id|uuid|index|score|probability|cost|created|time|duration|seconds|ms|status|steps"
    r"|turns|attempts|version|model)\b"
)
_OPENS_IN_WORDS = re.compile(r"[^\W\d]{2,}(?: \S+){4}")


def readable(text: str, *, named: bool = False) -> str:
    """The prose, code and values in a text, without the syntax and markup around them.

    It reads JSON, printed objects, YAML, tags, Markdown and a terminal's frames, nested in any
    order. Code and LaTeX stay as they are. With `named`, a value follows its keys and a colon.
    """
    return _lines(
        f"{' '.join(map(_words, found.names))}: {found.text.strip()}"
        if named and found.names
        else found.text
        for found in passages(text)
    )


def readable_answer(text: str, *, marked: bool = True) -> str:
    """The part of `readable` that answers the question.

    A field such as "answer" stands for all the fields, and those such as "confidence" are left out.
    With `marked`, a result that has a field of its own follows "Answer:".
    """
    found = _answering(list(passages(text)))
    if not marked:
        return _lines(one.text for one in found)
    told = [one for one in found if not _is_figure(one, _LIKELY_METADATA)]
    if any(re.search(r"\d", one.text) for one in told):
        found = told
    # The result of a step lies deeper than the result of the whole.
    outermost = min((len(one.names) for one in found if _is_result(one)), default=0)
    lines = []
    for names, group in groupby(found, key=lambda one: one.names):
        field = list(group)
        texts = [one.text for one in field]
        if len(names) == outermost and _is_result(field[0]) and all(map(_is_bare, texts)):
            texts = ["Answer: " + ", ".join(text.strip() for text in texts)]
        lines += texts
    return _lines(lines)


def _answering(found: list[Passage]) -> list[Passage]:
    if any(map(_is_answer, found)):
        found = [one for one in found if not one.names or _is_answer(one)]
    kept = [one for one in found if not (_is_figure(one, _METADATA) or _is_question(one))]
    return kept or [one for one in found if not _is_question(one)]


def _lines(texts: Iterable[str]) -> str:
    return "\n".join(text.strip("\n").rstrip() for text in texts)


def _words(name: str) -> str:
    """`final_answer` and `finalAnswer` as words."""
    return _WORD_BREAK.sub(" ", name[:100]).strip().lower()


def _is_figure(passage: Passage, kind: re.Pattern[str]) -> bool:
    is_figure = " " not in passage.text.strip() and re.search(r"\d", passage.text)
    return bool(is_figure) and any(kind.search(_words(name)) for name in passage.names)


def _is_answer(passage: Passage) -> bool:
    return any(_ANSWER.fullmatch(_words(name)) for name in passage.names)


def _is_question(passage: Passage) -> bool:
    return bool(passage.names and _QUESTION.fullmatch(_words(passage.names[-1])))


def _is_result(passage: Passage) -> bool:
    if not passage.names:
        return False
    name = _words(passage.names[-1])
    is_value = name in ("value", "text", "label") and _is_answer(passage)
    return is_value or bool(_ANSWER.fullmatch(name) or _RESULT.fullmatch(name))


def _is_bare(text: str) -> bool:
    """Whether a field holds just a result, and not the working that leads to it."""
    first, *rest = sentences(text.strip())
    if len(first) == 1 and first.isalpha():
        return True
    return not any(rest) and not _OPENS_IN_WORDS.match(first)
