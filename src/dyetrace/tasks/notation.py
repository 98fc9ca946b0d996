"""Numbers and formulas, however they are written."""

import re
from fractions import Fraction

_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d{1,40})(?:\.\d{1,40})?|\.\d{1,40}"
NUMBER = re.compile(rf"(?<![\w.])(?:(?<![)\]])(-))?\$?({_DIGITS})(?:/([1-9]\d{{0,40}}))?(?!\d)")

_TEXT = re.compile(r"\\text\{([^{}]*)\}")
_UNIT = re.compile(r"(?<=\S) ?\\text\{[^{}\d]*\}$")
# A short word after a number may be a product of variables, so only the known ones are units.
_BARE_UNIT = re.compile(r"(?<=[\d})])(?: (?:[a-z]{4,}|[ckm]?m|kg|ft|mph|sq|per))+$")
_LENGTH = r"\\text\{[^{}\d]*\}|\b(?:[ckm]m|ft|in|units)|(?<=\d )m"
_SPELLINGS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"\u2212", "-"),
        (r"(?<=\d)(?:,?\\[,!] ?|\{,\})(?=\d{3})", ","),
        (r"(?<!\\)\\[,;: ]|\\q?quad\b|~(?=\\)", " "),
        (
            r"\\!|\\(?:left|right|displaystyle)(?![a-z])|\\(?:begin|end)\{(?:align|equation)\S*?\}",
            "",
        ),
        (r"\\(?:text(?:bf|rm|it|normal)?|mbox) ?\{|\\mathrm\{(?![dei]\})", r"\\text{"),
        (r"\\math(?:bf|rm)\{([^{}]*)\}", r"\1"),
        (r"\\[dt]frac", r"\\frac"),
        (r"\\frac ?(\d|\{\d+\}) ?(\d)", r"\\frac{\1}{\2}"),
        (r"\\frac\{\{(\d+)\}\}", r"\\frac{\1}"),
        (r" ?\^ ?(?:\\circ|\{\\circ\})|\u00b0", ""),
        (r"\\%", "%"),
        (r"(?<=\d)\*\*(?=\d)", "^"),
        # In 2e-1 the e may be Euler's. In 2e5, 2e-05 and 2.0e-1 it is not.
        (r"\b(\d+\.\d+|\d+(?=e(?:\d|[-+]0)))e\+?(-?)0*(\d+)\b", r"\1\\times 10^{\2\3}"),
        # The power in 18 cm^2 belongs to the unit.
        (rf"({_LENGTH})(?:\^\{{[23]\}}|\^[23]|[\u00b2\u00b3])", r"\1"),
    )
]
_LATEX = [
    (re.compile(pattern), latex)
    for pattern, latex in (
        (r"\u221a ?(\d+|[a-z])", r"\\sqrt{\1}"),
        (r"\u221a", r"\\sqrt"),
        (r"(?<![\\a-z])(sqrt|pi|sin|cos|tan|cot|log|ln)(?![a-z])", r"\\\1"),
        (r"\u03c0", r"\\pi "),
        (r"\u221e", r"\\infty "),
        (r"\u00b1", r"\\pm "),
        (r"\u222a", r"\\cup "),
        (r"[\u00d7\u00b7]", r"\\times "),
        (r"\u00b2", "^2"),
        (r"\u00b3", "^3"),
        (r"\^(-?\d+)", r"^{\1}"),
    )
]


def number(text: str) -> Fraction | None:
    """The value of a text that is one number, perhaps as a percentage or with a LaTeX unit."""
    if text.isdecimal() and len(text) <= 40:  # Most answers need none of the patterns.
        return Fraction(int(text))
    text = _UNIT.sub("", tidy(text).replace("\\$", "$").strip()).rstrip("% ")
    text = re.sub(r"^(-?) ?\\frac\{(\d+)\}\{(\d+)\}$", r"\1\2/\3", text)
    if not (found := NUMBER.fullmatch(text)):
        return None
    sign, digits, denominator = found.groups()
    return Fraction((sign or "") + digits.replace(",", "")) / int(denominator or 1)


def tidy(text: str) -> str:
    """A text with one spelling for each piece of notation, and none that is only for looks."""
    for pattern, plain in _SPELLINGS:
        text = pattern.sub(plain, text)
    return text


def latex(formula: str) -> str:
    """A formula as LaTeX on one line, without its delimiters, currency, unit and approximation."""
    formula = " ".join(re.sub(r"\\?\$|(?<!\\)\\[()\[\]]", "", tidy(formula)).split())
    exact, *approximate = re.split(r"\\approx|\u2248", formula)
    # In "x \approx 3.3" the approximation is all there is.
    formula = approximate[-1] if approximate and not re.search(r"\d|\\pi", exact) else exact
    for pattern, spelling in _LATEX:
        formula = pattern.sub(spelling, formula)
    formula = formula.strip().rstrip(".,; ")
    return _BARE_UNIT.sub("", _UNIT.sub("", formula)).strip()


def untexted(formula: str) -> str:
    r"""A formula with the contents of each \text{...} in its place."""
    return " ".join(_TEXT.sub(r" \1 ", formula).split())
