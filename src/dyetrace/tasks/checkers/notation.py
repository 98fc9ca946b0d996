"""Parses numbers, and normalises the many spellings of a formula to one form of LaTeX."""

import re
import unicodedata
from fractions import Fraction

# In threes, or as in India: 12,34,567.
_GROUPED = r"(?:\d{1,3}(?:,\d{3}){1,9}|\d\d?(?:,\d\d){1,4},\d{3})(?!\d)"
_DIGITS = rf"(?:{_GROUPED}|\d{{1,40}})(?:\.\d{{1,40}})?|\.\d{{1,40}}"
NUMBER = re.compile(rf"(?<![\w.])(?:(?<![)\]])(-))?\$?({_DIGITS})(?:/([1-9]\d{{0,40}}))?(?!\d)")

_SCIENTIFIC = re.compile(
    r"(?:(-?\d{1,40}(?:\.\d{1,40})?) ?(?:\\times|\\cdot|[x*\u00d7\u00b7]) ?)?"
    r"10\^\{?([-+]?\d{1,3})\}?(?: (?![abeinxyz]$)[a-zA-Z]+(?:/[a-zA-Z]+)?)?"
)
_RAISED = re.compile("[\u207a\u207b]?[\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+")
_MIXED = re.compile(r"(?<![\w.,/^])(\d{1,40}) (\d{1,3})/([1-9]\d{0,2})(?![\w/]|\.\d)")
_SPACED = re.compile(r"(?<![\w.,/^])(?<!\d )[1-9]\d{0,2}(?:[ ']\d{3}){1,9}(?![\d/]| \d)")
TEXT = re.compile(r"\\text\{([^{}]*)\}")
_UNIT = re.compile(r"(?<=\S) ?\\text\{[^{}\d]*\}$")
# A short word after a number may be a product of variables, so only the known ones are units.
_BARE_UNIT = re.compile(r"(?<=[\d})])(?: (?:[a-z]{4,}|[ckm]?m|kg|ft|mph|sq|per))+$")
_LENGTH = r"\\text\{[^{}\d]*\}|\b(?:[ckm]m|ft|in|units)|(?<=\d )m"
_SPELLINGS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"\u2212", "-"),
        (r"\u22c5", "\u00b7"),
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
        # In 2e-1 the e may be Euler's, and 3E8 may be a code. In 2e5 and 2.0E-1 it is neither.
        (
            r"\b(\d++\.\d++|1(?=e)|\d++(?=e\d|[eE][-+](?![12]\b)))[eE]\+?(-?)0*(\d{1,9})\b",
            r"\1\\times 10^{\2\3}",
        ),
        # The power in 18 cm^2 belongs to the unit.
        (rf"({_LENGTH})(?:\^\{{[23]\}}|\^[23])", r"\1"),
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
        (r"\u2264", r"\\le "),
        (r"\u2265", r"\\ge "),
        (r"\u222a", r"\\cup "),
        (r"[\u00d7\u00b7]", r"\\times "),
        (r"\^(-?\d+)", r"^{\1}"),
    )
]


def number(text: str) -> Fraction | None:
    """The value of a text that is one number, perhaps as a percentage or with a LaTeX unit."""
    if text.isdecimal() and len(text) <= 40:  # Most answers need none of the patterns.
        return Fraction(int(text))
    text = _UNIT.sub("", tidy(text).replace("\\$", "$").strip()).rstrip("% ")
    text = re.sub(r"^(-?) ?\\frac\{(\d+)\}\{(\d+)\}$", r"\1\2/\3", text)
    if power := _SCIENTIFIC.fullmatch(text):
        return Fraction(power[1] or 1) * Fraction(10) ** int(power[2])
    if not (found := NUMBER.fullmatch(text)):
        return None
    sign, digits, denominator = found.groups()
    return Fraction((sign or "") + digits.replace(",", "")) / int(denominator or 1)


def tidy(text: str) -> str:
    """Normalise equivalent notations to one spelling, and drop purely visual LaTeX commands."""
    text = _RAISED.sub(lambda power: f"^{{{unicodedata.normalize('NFKC', power[0])}}}", text)
    text = _SPACED.sub(lambda groups: re.sub("[ ']", ",", groups[0]), _MIXED.sub(_improper, text))
    for pattern, plain in _SPELLINGS:
        text = pattern.sub(plain, text)
    return text


def _improper(mixed: re.Match[str]) -> str:
    """5/2 for 2 1/2."""
    whole, above, below = map(int, mixed.groups())
    return f"{whole * below + above}/{below}" if above < below else mixed[0]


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
    return " ".join(TEXT.sub(r" \1 ", formula).split())
