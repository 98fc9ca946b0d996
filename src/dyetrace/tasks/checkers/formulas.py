"""Replaces each formula in a reply with a placeholder, so that it parses as one word of prose."""

import re

from dyetrace.tasks.checkers.equations import is_equation
from dyetrace.tasks.checkers.notation import TEXT, tidy

MARK = re.compile(r"\u27e6(\d+)\u27e7")

_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_BRACE = re.compile(r"\\.|[{}]")
_LONGEST = 2000
# As in Pandoc, a dollar sign that closes has no space before it and no digit after it, which
# tells "$x$" from "$5 and $6". Spaces on both sides, as in "$ x $", are no price either.
_DELIMITED = re.compile(
    rf"\$\$.{{1,{_LONGEST}}}?\$\$|(?<!\\)\\[(\[].{{1,{_LONGEST}}}?(?<!\\)\\[)\]]"
    r"|(?<![\\\d])\$(?:(?!\s)(?:\\\$|[^$\n])+(?<![\s\\])| [^$\n]+ )\$(?!\d)",
    re.S,
)
_UNDELIMITED = re.compile(
    r"""(?:
        \\begin\{\w+\}.{0,2000}?\\end\{\w+\} | \\text\{[^{}]*\} | \\[{}]
        | \\(?!approx)[a-zA-Z]++\d*+
        | (?<![a-zA-Z])(?:sqrt|pi|sin|cos|tan|cot|log|ln)(?![a-zA-Z])
        | (?<![a-zA-Z'])(?![aAI]\ [a-z]{2})[a-zA-Z](?![a-zA-Z'])  # A variable, not a word.
        | (?<!\w)\d++ | (?<=[\u221a\u03c0])\d++ | (?:(?<=\d)|(?<=\b\w))_\d*+  # Not solver_2.
        | [.$](?=\d) | ,(?=-?\d|[^()\[\]\n]{1,40}[)\]])
        | [-+*/^=<>()\[\]{}|\u00b1\u00b2\u00b3\u00b7\u00d7\u03c0\u221a\u221e\u222a\u2264\u2265]
        | \ (?<!\d\ (?=\())  # A bracket after "18 " opens a remark.
    )++""",
    re.X,
)
# What makes digits more than a number in prose: 2^10, 18\pi, 2i, (3, 4).
_NOTATION = re.compile(
    r"\\(?!text)[a-z]|[\^\u00b1\u00b2\u00b3\u03c0\u221a]|sqrt|pi|sin|cos|tan|cot|log|ln"
    r"|\d_|\d[abinxyz]\b(?! ?\d)|[(\[]-?\d+,(?!\d{3}) ?-?\d"
    r"|\b[a-z] ?[<>\u2264\u2265]"
)
_AND = r"(?:[\s$,]|\\[()]|\\text\{ ?(?:and|or) ?\}|\b(?:and|or)\b)"


def mask(reply: str, *, numeric: bool) -> tuple[str, list[str]]:
    """The reply with a numbered `MARK` for each formula, and the formulas.

    A boxed one is a line "Answer: MARK". With `numeric`, plain numbers stay in the prose, and so do
    formulas without a digit.
    """
    formulas: list[str] = []

    def mark(formula: str) -> str:
        formulas.append(formula)
        return f"\u27e6{len(formulas) - 1}\u27e7"

    def delimited(found: re.Match[str]) -> str:
        formula = found[0]
        keep = MARK.search(formula) or (numeric and not re.search(r"\d|\\pi", formula))
        return formula if keep else mark(formula)

    def undelimited(found: re.Match[str]) -> str:
        formula = _trimmed(found[0])
        if numeric:
            is_notation = _NOTATION.search(TEXT.sub("", formula)) or is_equation(formula)
            wanted = re.search(r"\d", formula) if is_notation else None
        else:
            wanted = re.search(r"\d|\\[a-z]|pi|[\u03c0\u221e]|\w ?[-+*/^=<>] ?\w", formula)
        return found[0].replace(formula, mark(formula), 1) if wanted else found[0]

    def listed(found: re.Match[str]) -> str:
        return mark(", ".join(formulas[int(index)] for index in MARK.findall(found[0])))

    text = re.sub(r"[\u27e6\u27e7]|\*\*|__|`|^ *[-*] ", "", tidy(reply), flags=re.M)
    text = "".join(
        prose + ("" if box is None else f"\nAnswer: {mark(box)}\n") for prose, box in _boxes(text)
    )
    text = _DELIMITED.sub(delimited, text).replace("\\$", "$")
    # Splitting leaves the prose at the even places, and keeps the marks' own digits out of it.
    pieces = re.split(r"(\u27e6\d+\u27e7)", text)
    pieces[::2] = (_UNDELIMITED.sub(undelimited, piece) for piece in pieces[::2])
    text = "".join(pieces)
    if not numeric:
        text = re.sub(rf"{MARK.pattern}(?:(?:,? (?:and|or)|,) {MARK.pattern})+", listed, text)
    return text, formulas


def last_box(reply: str) -> str | None:
    return next((box for _, box in reversed(_boxes(tidy(reply))) if box is not None), None)


def _boxes(text: str) -> list[tuple[str, str | None]]:
    """Each box's contents with the prose before it. Boxes joined by "and" or "or" are one list."""
    parts: list[tuple[str, str | None]] = []
    position = 0
    for box in _BOX.finditer(text):
        if box.start() < position or (end := _closing(text, box.end())) is None:
            continue
        prose, inside = text[position : box.start()], text[box.end() : end]
        joined = parts and re.fullmatch(f"{_AND}+", prose) and re.search(",|and|or", prose)
        if joined and inside != parts[-1][1]:
            parts[-1] = parts[-1][0], f"{parts[-1][1]}, {inside}"
        else:
            parts.append((prose, inside))
        position = end + 1
    return [*parts, (text[position:], None)]


def _closing(text: str, start: int) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(text, start, start + _LONGEST):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.start()
    return None


def _trimmed(run: str) -> str:
    """A run of symbols without the punctuation of the sentence around it."""
    run = run.lstrip(" =*,)]").rstrip(" =*,([-")
    unclosed = sum(map(run.count, "([")) - sum(map(run.count, ")]"))
    return run.removeprefix("(") if unclosed > 0 else run.removesuffix(")") if unclosed else run
