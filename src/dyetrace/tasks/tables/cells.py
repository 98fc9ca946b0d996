"""The table readers' shared types, and `Cells`, which reads a row's cells as typed values."""

import ast
import json
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path

from dyetrace.core.chat import well_formed
from dyetrace.errors import UsageError, describe

Row = tuple[str, Mapping[str, object]]
"""A row's location in its file, and its cells."""

MOST_ROWS = 1_000_000

_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_FLAGS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}


@dataclass(frozen=True)
class Unusable:
    """A cell whose text is lost. It is an error only in a column that is read."""

    why: str
    """The rest of a sentence that starts with the column's name."""


@dataclass(frozen=True)
class Header:
    """The header that a file must have."""

    fit: Callable[[list[str]], int]
    """How many of these names are known columns. 0 if they are no header."""
    wanted: str
    """The rest of the sentence "It has no header with"."""

    def rank(self, names: list[str]) -> int:
        """One known name may be a title, such as "Task". Two are a header, whatever comes later."""
        return min(self.fit(names), 2)


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    notes: Sequence[str] = ()
    """What the file holds besides, that was not read."""
    semicolons: bool = False


@lru_cache(maxsize=1024)
def field(name: str) -> str:
    """Normalise a column name's case and spacing."""
    return " ".join(name.lower().split())


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows that are not blank. NaN, which pandas writes for a blank, is unequal to itself."""
    for row in rows:
        cells = row[1].values()
        if any(c.strip() if isinstance(c, str) else c is not None and c == c for c in cells):
            yield row


def kept(path: Path, rows: Iterable[Row]) -> list[Row]:
    """Collect the rows in a list, or raise if there are too many."""
    found = list(islice(rows, MOST_ROWS + 1))
    if len(found) > MOST_ROWS:
        raise too_many_rows(path)
    return found


def too_many_rows(path: Path) -> UsageError:
    return UsageError(f"{path} has more than the limit of {MOST_ROWS:,} rows. Split it.")


def repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def check_distinct(place: str, names: Iterable[str]) -> None:
    if twice := repeated(names):
        raise UsageError(f"{place}: two columns are called {twice!r}.")


class Cells:
    """A row's cells by normalised column name. A bad cell raises a `UsageError` that names it."""

    def __init__(self, cells: Mapping[str, object]) -> None:
        self.names = [name for name in cells if field(name)]
        self._cells: dict[str, list[object]] = {}
        for name in self.names:
            self._cells.setdefault(field(name), []).append(cells[name])

    def get(self, name: str) -> object:
        first, *others = self._cells.get(name, [None])
        if others:
            raise UsageError(f"there are two `{name}` columns. Remove one.")
        return first

    def verbatim(self, name: str) -> str:
        """A cell with its indentation, or nothing if it is blank."""
        return _text(name, self.get(name)) if name in self._cells else ""

    def text(self, name: str) -> str:
        return self.verbatim(name).strip()

    def required(self, name: str) -> str:
        if not (text := self.text(name)):
            raise UsageError(f"the `{name}` is missing.")
        return text

    def flag(self, name: str) -> bool:
        """Read a cell as a boolean. A blank cell is false."""
        text = self.text(name).removesuffix(".0") or "no"
        if text.lower() not in _FLAGS:
            raise UsageError(f"`{name}` is {text!r}. It must be one of: {', '.join(_FLAGS)}.")
        return _FLAGS[text.lower()]

    def nested(self, name: str) -> object:
        """A list or an object, which a CSV cell holds as JSON or as Python prints it."""
        value = self.get(name)
        if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
            for read in (json.loads, ast.literal_eval):
                with suppress(*_UNREADABLE), warnings.catch_warnings(action="ignore"):
                    return read(value.strip())
        return value

    def lines(self, name: str) -> list[str]:
        """A list of texts. One text alone is a list of one."""
        value = self.nested(name)
        items = value if isinstance(value, list) else [value]
        return [text for item in items if (text := _text(name, item))]


def python(name: str, source: str) -> str:
    """Dedent a cell's code, and check that it compiles. It is never run."""
    if not source:
        return ""
    if source.lstrip("\n").startswith((" ", "\t")):
        source = textwrap.dedent(source)
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as for "\d" in a pattern.
            compile(source, name, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise UsageError(
            f"`{name}` is not valid Python: {error.msg}, in its line {error.lineno or 1}."
        ) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise UsageError(f"`{name}` is not valid Python: {describe(error)}.") from None
    return source


def _text(name: str, value: object) -> str:
    if isinstance(value, Unusable):
        raise UsageError(f"`{name}` {value.why}")
    if isinstance(value, list | dict | bytes):
        raise UsageError(f"`{name}` must be text or a number.")
    if isinstance(value, float):  # From Parquet. NaN is how pandas leaves a cell empty.
        exact = Decimal(repr(value))
        value = None if exact.is_nan() else f"{exact.normalize():f}"
    text = "" if value is None else well_formed(str(value)).replace("\r\n", "\n")
    text = text.replace("\r", "\n")
    return text if text.strip() else ""
