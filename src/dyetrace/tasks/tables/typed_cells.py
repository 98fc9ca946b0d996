"""Recovers the text typed in a spreadsheet cell from its stored value and number format."""

import re
from datetime import datetime, time
from decimal import Decimal
from fractions import Fraction

from openpyxl.cell import Cell, MergedCell
from openpyxl.utils.escape import unescape

from dyetrace.tasks.tables.cells import Unusable

_DIGITS = 15
"""How many a spreadsheet keeps. Any further ones are noise from binary arithmetic."""
_AS_TEXT = "Format the cell as text, and type it again."
# Quoted text, a colour or currency in brackets, and a character that is escaped or only pads.
_DECORATION = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].')
_ZEROS = re.compile(r"(0*)(?:\.(0*)#*)?%?")


def as_typed(cell: Cell | MergedCell, *, is_formula: bool) -> str | Unusable:
    """A cell's text, which is empty if it is blank."""
    value = cell.value
    if value is None:
        # A formula whose result is the empty text has no value either, but it has a type.
        if is_formula and cell.data_type == "n":
            return Unusable(
                "is a formula with no saved value. Open the file in a spreadsheet, and save it."
            )
        return ""
    if cell.data_type == "e":
        return Unusable(f"is the error {value}. Correct the cell.")
    if isinstance(value, str):
        return unescape(value) if value.strip() else ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, _DECORATION.sub("", cell.number_format).partition(";")[0].strip())
    is_day = isinstance(value, datetime) and value.time() == time()
    if is_day and cell.number_format.lower().replace("\\", "").startswith("yyyy-mm-dd"):
        return f"{value:%Y-%m-%d}"
    return Unusable(f"is stored as a date or a time ({value}), as even 3/4 can be. {_AS_TEXT}")


def _number(value: float, pattern: str) -> str | Unusable:
    """Write a number with its format's zeros, percent sign or fraction bar, but never rounded."""
    if abs(value) >= 10**_DIGITS:
        return Unusable(f"has more than the {_DIGITS} digits that a spreadsheet keeps. {_AS_TEXT}")
    exact = _rounded(value)
    if "/" in pattern and _rounded(float(ratio := Fraction(value).limit_denominator())) == exact:
        return str(ratio)
    unit = "%" if "%" in pattern else ""
    whole, _, decimals = f"{abs(exact) * (100 if unit else 1):f}".partition(".")
    decimals = decimals.rstrip("0")
    if zeros := _ZEROS.fullmatch(pattern):
        whole, decimals = whole.zfill(len(zeros[1])), decimals.ljust(len(zeros[2] or ""), "0")
    return f"{'-' if exact < 0 else ''}{whole}.{decimals}".removesuffix(".") + unit


def _rounded(value: float) -> Decimal:
    return Decimal(f"{value:.{_DIGITS}g}")
