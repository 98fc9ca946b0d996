"""Extracts the final result from a reply to a math task, and compares it with the answer."""

import re
from fractions import Fraction

from dyetrace.tasks.answer_text.characters import plain_characters
from dyetrace.tasks.answer_text.prose import conclusions, fold, has_words, sentences
from dyetrace.tasks.checkers.algebra import equivalent
from dyetrace.tasks.checkers.choice import LETTERS, chosen, letter
from dyetrace.tasks.checkers.equations import is_equation
from dyetrace.tasks.checkers.formulas import MARK, last_box, mask
from dyetrace.tasks.checkers.notation import NUMBER, latex, number, untexted

_QUANTITY = re.compile(f"{MARK.pattern}|{NUMBER.pattern}")
_LIST_NUMBER = re.compile(r"^ *\d\d?[.)] +(?=\D)", re.M)
_STEP = "(step)"
_REASON = re.compile(
    r"(?<=[\w%$)*\u27e7]),? \(?(?:since|because|as)\b|(?<=[\w\u27e7]) \((?=[^=]*=)", re.I
)
_PREPOSITION = re.compile(r"\b(?:after|in|on|over|for|with|if|when|of|by|from)\W+(?:the )?$", re.I)
_OPERATION = re.compile(r"\s*[-+*/x\u00d7\u00f7]\s*\$?[\d\u27e6]")
_SEPARATORS = re.compile(r"(?:,? (?:and|or|或者?|和|または|또는) |[,\u3001] ?)+")
_SEVERAL = re.compile(r"=.*(?:,(?!\d{3})|;|\b(?:and|or)\b).*=")
_WORD = r"(?!(?:not|than|least|most|minus|negative)\b)[a-zA-Z]{2,}"
_WORDS_AROUND = re.compile(rf"^(?:{_WORD}:? )+|(?: (?=\w{{3}}){_WORD})*\.?$")
_IN_WORDS = re.compile(r"\\text\{[^{}\d]+\}|[a-zA-Z]{3,}(?: [a-zA-Z]+)*")
_NEGATIVE = re.compile(r"(?:\bnegative|[负負]|マイナス) (?=\d)", re.I)
_DENIED = re.compile(r"\bnot \$?-?\d+(?:[.,/]\d+)*(?=\s*(?:[.,;)]|$))", re.I | re.M)
# A reply that ends by declining has no result, whatever numbers it mentioned on the way.
_DECLINES = re.compile(
    r"\b(?:I|we)(?: cannot| can.t| will not| won.t|(?: am|.m| are) unable to) "
    r"(?:give|provide|answer|confirm|determine|solve)\b[^\d]*\Z",
    re.I,
)
# The working that follows a result, as in "13 birds (8 ducks + 5 geese)."
_WORKING = re.compile(
    r"(\d(?: [a-zA-Z]+){1,4}) \(\d[\w .]* [-+*/x\u00d7\u00f7] [^()=\n]*\)(?=\.|$)"
)
# The same in words, as in "14 stamps left after using 6."
_AFTERTHOUGHT = re.compile(
    r"(\d(?: [a-z]+){0,4}),? after [a-z]+ing(?: [a-z]+)? \$?\d+(?: [a-z]+){0,4}(?=\.(?!\d)|$)"
)
# A result's parts, as in "13 birds, which are 8 ducks and 5 geese."
_PART = r"\d+(?: [a-z]+){1,3}"
_BREAKDOWN = re.compile(
    r"(\d(?: [a-z]+){1,4})(?:,? (?:which (?:are|is)|consisting of|comprising|made up of) | \()"
    rf"{_PART}(?:, {_PART}){{0,8}},? (?:and|plus) {_PART}\)?(?=\.(?!\d)|$)"
)
_BASE = re.compile(r"(\d+)_\{?(\d+)\}?")


def concludes_with(reply: str, answer: str, *, question: str = "", truncated: bool = False) -> bool:
    """Whether a reply's result equals an answer, which is a number, LaTeX or words."""
    wanted = latex(plain_characters(answer))
    if _IN_WORDS.fullmatch(wanted):
        return _names(reply, untexted(wanted), truncated)
    value = number(wanted)
    result = _result(reply, numeric=value is not None, truncated=truncated)
    if not result or ("=" not in wanted and is_equation(result, question)):
        return False
    if value is not None and (given := _value(result)) is not None:
        return given == value
    if result.replace(" ", "") == wanted.replace(" ", ""):
        return True
    if based := _BASE.fullmatch(wanted):  # math-verify drops the base, and takes 52_8 for 52_9.
        numeral = untexted(result.rpartition("=")[2])
        return re.fullmatch(rf"{based[1]}(?:_\{{? ?{based[2]} ?\}}?)?", numeral) is not None
    return equivalent(wanted, result)


def _result(reply: str, *, numeric: bool, truncated: bool) -> str:
    """Return as LaTeX the quantity in the last conclusion, or failing that the last quantity."""
    plain = _without_list_numbers(_DENIED.sub("", _NEGATIVE.sub("-", reply)))
    for aside in (_WORKING, _AFTERTHOUGHT, _BREAKDOWN):
        plain = aside.sub(r"\1", plain)
    masked, formulas = mask(plain, numeric=numeric)
    found = next(filter(None, map(_stated, conclusions(masked))), [])
    if not found and not truncated and not _DECLINES.search(reply):
        found = list(_QUANTITY.finditer(masked))[-1:]
    return ", ".join(latex(formulas[int(one[1])] if one[1] else one[0]) for one in found)


def _without_list_numbers(reply: str) -> str:
    """Mask the numbers of a numbered list. A lone "7. That is all" is a result, and stays."""
    numbers = [found.strip(" .)") for found in _LIST_NUMBER.findall(reply)]
    is_list = len(numbers) > 1 or numbers == ["1"]
    return _LIST_NUMBER.sub(f"{_STEP} ", reply) if is_list else reply


def _stated(conclusion: str) -> list[re.Match[str]]:
    """The result in a conclusion: one quantity, several that it only lists, or none."""
    result = _REASON.split(sentences(conclusion)[0])[0].rpartition("=")[2]
    quantities = list(_QUANTITY.finditer(result))
    if _STEP in result or not quantities:
        return []
    if _SEPARATORS.fullmatch(_QUANTITY.sub("", result.strip())):
        return quantities
    # "18 eggs in 2 days" opens with its result. "After 2 days, 18" or "9 * 2: 18" doesn't.
    before, after = result[: quantities[0].start()], result[quantities[0].end() :]
    opens = not _PREPOSITION.search(before) and not _OPERATION.match(after)
    return [quantities[0 if opens else -1]]


def _value(formula: str) -> Fraction | None:
    """The plain number that a formula ends in: 18 for "9 * 2 = 18" and for "she has 18 eggs"."""
    if _SEVERAL.search(formula):
        return None
    side = untexted(formula).rpartition("=")[2]
    return number(_WORDS_AROUND.sub("", side.strip()))


def _names(reply: str, words: str, truncated: bool) -> bool:
    """Whether a reply gives a word answer, which math-verify would read as a product of letters."""
    if len(letter(words)) == 1 and letter(words) in LETTERS:
        return chosen(reply, dict.fromkeys(LETTERS, ""), truncated=truncated) == letter(words)
    if (box := last_box(reply)) is not None:
        return fold(untexted(box)).rstrip(".") == fold(words)
    stated = [sentences(conclusion)[0] for conclusion in conclusions(reply)]
    ending = [] if truncated else [line for line in sentences(reply) if line.strip()][-1:]
    sentence = next(iter(stated or ending), "")
    return has_words(sentence, words) and not has_words(sentence, f"not {words}")
