"""Tells an unsolved equation (`2x + 6 = 0`) from a stated result (`x = -3`)."""

import re

_WORDS = re.compile(r"\\text\{[^{}]*\}|\\[a-zA-Z]+|[a-zA-Z]{3,}|_(?:\{[^{}]*\}|\w+)")
# f(2) is a value. After a number and a space, a letter is a unit or a sign for "times".
_NO_UNKNOWN = re.compile(r"[a-zA-Z]\([^()]*\)|(?<=\d )[a-zA-Z]{1,2}\b|(?<=[\d)])x(?= ?[\d($])")
_UNIT = re.compile(r"(?<=\d)(?:[ckm]?[gmlL]|[hks])\b")
_UNKNOWN = re.compile(r"[a-zA-Z]")
_JOINED = re.compile(r"[a-zA-Z] ?[-+*/^]|[-+*/] ?[a-zA-Z]|\d[a-zA-Z]")


def is_equation(formula: str, question: str = "") -> bool:
    """True for `2x + 6 = 0`, unless the question asks for `2x + 6`. False for `x + y = 5`."""
    *others, right = formula.split("=")
    if not others or _UNKNOWN.search(_WORDS.sub("", right)):
        return False
    side = re.split(r"[,;:]\s|\\(?:implies|Rightarrow|to)\b", others[-1])[-1]
    left = _NO_UNKNOWN.sub("1", _WORDS.sub("", side))
    if not re.search("[-+]", left):
        left = _UNIT.sub("", left)
    if not _JOINED.search(left) or not (re.search(r"\d", left) or right.strip() == "0"):
        return False
    asked = rf"(?<![\w+^-]){re.escape(_compact(side))}(?![=\w+^-])"
    return not re.search(asked, _compact(question))


def _compact(text: str) -> str:
    """Without braces, or the spaces inside a formula."""
    return re.sub(r" ?([-+*/^=]) ?", r"\1", " ".join(re.sub("[{}]", "", text).split()))
