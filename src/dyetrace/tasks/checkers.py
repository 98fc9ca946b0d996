"""Whether a reply solves its task."""

import re
import unicodedata
from fractions import Fraction

from dyetrace.core.task import Task

_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d{1,40})(?:\.\d{1,40})?|\.\d{1,40}"
_NUMBER = re.compile(rf"(?<![\w.])(?:(?<![)\]])(-))?\$?({_DIGITS})(?:/([1-9]\d{{0,40}}))?(?!\d)")
# How a reply marks its conclusion. What follows, up to the end of the sentence, holds it.
_CONCLUSION = re.compile(
    r"(?:\\boxed\{|^####(?= *-?\$?[\d,.]+ *$)"
    r"|\b(?:answer|(?:correct|right|best) (?:option|choice))\b"
    r"(?: to [^.\n:]{0,60}?)?\W{0,3}(?:is\b:?|:|=))"
    r"[\s*]*(?=([^\n]{0,300}?)(?:[.!?](?:\s|$)|\}|$))",
    re.I | re.M,
)
_LIST_NUMBER = re.compile(r"^ *\d\d?[.)] +(?=\D)", re.M)
_REASON = re.compile(r"(?<=[\w%$)*]),? \(?(?:since|because|as)\b|(?<=\w) \((?=[^=]*=)", re.I)
_SETTING = re.compile(r"\b(?:after|in|on|over|for|with|if|when|of|by|from)\W+(?:the )?$", re.I)
_OPERATION = re.compile(r"\s*[-+*/x\u00d7\u00f7]\s*\$?\d")
_OPTION = re.compile(r"(?:^|\s)(?:\(([A-J])\)|([A-J])\)|^([A-J])[.:])\s", re.M)


def solves(task: Task, reply: str, *, truncated: bool = False) -> bool | None:
    """`None` for an open task. A reply that was cut short counts only if it had concluded."""
    match task.kind:
        case "text":
            return has_words(reply, task.answer)
        case "math":
            return final_number(reply, truncated=truncated) == number(task.answer)
        case "choice":
            return chosen(reply, options(task.question)) == task.answer.strip("(). ").upper()
    return None


def has_words(text: str, words: str) -> bool:
    """Whole words, whatever their case and spacing. 12 is not found in 12.5 or in 3,12."""
    wanted = _fold(words).rstrip(".") or words
    pattern = rf"(?<!\w)(?<!\d[.,](?=\d)){re.escape(wanted)}(?!\w)(?!(?<=\d)[.,]\d)"
    return re.search(pattern, _fold(text)) is not None


def number(text: str) -> Fraction | None:
    """The value of a text that is one number."""
    found = _NUMBER.fullmatch(_plain_math(text).strip().rstrip("%"))
    return _value(found) if found else None


def final_number(reply: str, *, truncated: bool = False) -> Fraction | None:
    """The number that a reply concludes with, or else its last."""
    reply = _plain_math(reply)
    for conclusion in reversed(_CONCLUSION.findall(_LIST_NUMBER.sub("(step) ", reply))):
        result = _REASON.split(conclusion)[0].rpartition("=")[2]
        if "(step)" not in result and (numbers := list(_NUMBER.finditer(result))):
            # "18 eggs in 2 days" opens with its result. "After 2 days, 18" or "9 * 2: 18" doesn't.
            before, after = result[: numbers[0].start()], result[numbers[0].end() :]
            opens = not _SETTING.search(before) and not _OPERATION.match(after)
            return _value(numbers[0 if opens else -1])
    numbers = list(_NUMBER.finditer(reply))
    return _value(numbers[-1]) if numbers and not truncated else None


def options(question: str) -> set[str]:
    """The letters of a question's inline options."""
    letters = {"".join(groups) for groups in _OPTION.findall(question)}
    return letters if {"A", "B"} <= letters else set()


def chosen(reply: str, letters: set[str]) -> str | None:
    """The one option that a reply picks. A letter that is only part of its prose is no pick."""
    plain = re.sub(r"[*`]|\\text\b", "", reply).strip()
    pick = r"(?i:option\s+)?[({]?([A-J])(?:[)}.:,]|$| +(?![a-z])| (?:because|since|as)\b)"
    hedge = r"\W*(?:or|and)\s+\(?[A-J]\b"
    for text in (*reversed(_CONCLUSION.findall(plain)), plain):
        found = re.match(pick, text, re.M)
        listed = text is plain and len(options(plain)) > 1
        if found and found[1] in letters and not listed:
            return None if re.match(hedge, text[found.end(1) :]) else found[1]
    mentions = re.findall(
        r"(\bnot )?(?:\(|(?i:option|choice) \(?)([A-J])\b\)?( is (?:not|wrong|inc))?", plain
    )
    named = {letter for denied, letter, refuted in mentions if not denied and not refuted} & letters
    return named.pop() if len(named) == 1 else None


def _fold(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return " ".join(re.sub(r"(?<=\d),(?=\d{3}(?!\d))|[*`]", "", text).split())


def _plain_math(text: str) -> str:
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    text = re.sub(r"(?<=\d),?\\[,!](?=\d{3})", ",", text)
    return text.replace("\u2212", "-").replace("{,}", ",").replace("\\$", "$")


def _value(found: re.Match[str]) -> Fraction:
    sign, digits, denominator = found.groups()
    return Fraction((sign or "") + digits.replace(",", "")) / int(denominator or 1)
