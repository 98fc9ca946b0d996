"""Normalises numeric answers in a locale's or a spreadsheet's format, such as `1.200,5`."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from dyetrace.errors import UsageError

_FORMS = {
    point: re.compile(
        rf"(-?(?:\d+|[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+))(?:[{point}](\d+))?"
        r"(?:[eE]([-+]?\d\d?))?( ?%)?"
    )
    for point, group in (".,", ",.")
}
# "555 123 456" may be a telephone's number, and 3E8 a code.
_NO_NUMBER = re.compile(r"[\d ]+|\d+[eE]\d+")
_ROUNDED = re.compile(r"-?\d[.,]\d{5}E\+(?:1[1-9]|[2-9]\d)")


@dataclass(frozen=True)
class Numerals:
    """How one file writes its numbers."""

    comma_allowed: bool = False
    """Where the comma is the decimal mark, spreadsheets put semicolons between cells."""
    marks: str = "."
    """The decimal marks that are consistent with the file's numbers."""

    def plain(self, answer: str) -> str:
        """Return a numeric answer in plain form, and any other answer unchanged."""
        readings = _readings(answer)
        if _ROUNDED.fullmatch(answer):
            raise UsageError(
                f"the answer {answer} is a long number that a spreadsheet has rounded. "
                "Format the cell as text, and type it again."
            )
        if not self.comma_allowed and readings.keys() == {","}:
            if "," not in answer:  # Such as the version 1.200.300.
                return answer
            raise UsageError(
                f"the answer {answer!r} is not a number such as 1200, -0.5 or 3/4. "
                "Write a decimal with a point, and a list with a space after each comma."
            )
        if len(set(readings.values())) > 1 and len(self.marks) > 1:
            raise UsageError(
                f"the answer {answer} may be {' or '.join(readings.values())}, and no other answer "
                "settles which. Leave out a thousands mark, or add a 0 to a decimal."
            )
        mark = next((mark for mark in (*self.marks, *readings) if mark in readings), None)
        if mark is None or (mark == "." and re.fullmatch(r"[-0-9.,]+(?: ?%)?", answer)):
            return answer
        return readings[mark]


def with_semicolons(answers: Iterable[str]) -> Numerals:
    """Infer a semicolon-delimited file's decimal mark: 3,5 shows that its 1,200 is a decimal."""
    shown = {next(iter(found)) for found in map(_readings, answers) if len(found) == 1}
    return Numerals(comma_allowed=True, marks=shown.pop() if len(shown) == 1 else ".,")


def _readings(answer: str) -> dict[str, str]:
    """The plain form for each decimal mark with which a text is a number."""
    if len(answer) > 60 or (_NO_NUMBER.fullmatch(answer) and answer.isascii()):
        return {}
    # Folding 2² would make it 22, so only spaces and full-width characters are folded.
    folded = re.sub(
        "[\u00a0\u2009\u202f\uff01-\uff5e]", lambda c: unicodedata.normalize("NFKC", c[0]), answer
    )
    readings = {}
    for mark, form in _FORMS.items():
        if found := form.fullmatch(re.sub("^[\u2013\u2212]", "-", folded)):
            whole, decimals, power, percent = found.groups("")
            digits = f"{re.sub('[., ]', '', whole)}.{decimals}".removesuffix(".")
            plain = f"{Decimal(f'{digits}e{power}'):f}" if power else digits
            if power and "." in plain:
                plain = plain.rstrip("0").removesuffix(".")
            readings[mark] = plain + percent
    return readings
