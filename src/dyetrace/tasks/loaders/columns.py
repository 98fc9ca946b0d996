"""Resolves synonyms for column names, and reads multiple-choice options from their columns."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from dyetrace.errors import UsageError
from dyetrace.tasks.checkers.choice import LETTERS, letter, options, with_options
from dyetrace.tasks.tables.cells import Cells, field

# `output`, `response` and `label` are left out: as often as not, they are some model's.
SYNONYMS = {
    "question": ("prompt", "problem", "query", "input", "instruction", "task"),
    "answer": (
        *("target", "expected", "expected answer", "expected output", "correct answer"),
        *("final answer", "reference answer", "gold", "gold answer", "ground truth", "ideal"),
    ),
    "context": ("passage",),
}
_MEANS = {other: name for name, others in SYNONYMS.items() for other in others}
_OPTION = re.compile(r"(?:(?:option|choice)[ _-]?)?([a-j])")


@lru_cache(maxsize=1024)
def meaning(name: str) -> str:
    """Return the standard field that a column name is a synonym of, or else the name itself."""
    return _MEANS.get(re.sub("[_-]", " ", field(name)), field(name))


def renamed(cells: Mapping[str, object]) -> Mapping[str, object]:
    """A row with each synonym under its field's own name, unless that name is there too."""
    names = _renaming(tuple(cells))
    return {names.get(name, name): cell for name, cell in cells.items()} if names else cells


@lru_cache(maxsize=64)
def _renaming(names: tuple[str, ...]) -> dict[str, str]:
    renaming: dict[str, str] = {}
    for wanted in (wanted for wanted in SYNONYMS if wanted not in map(field, names)):
        found = [name for name in names if meaning(name) == wanted]
        if len(found) > 1:
            raise UsageError(
                f"both {found[0]!r} and {found[1]!r} may be the `{wanted}`. "
                f"Rename the right one to `{wanted}`."
            )
        renaming |= dict.fromkeys(found, wanted)
    return renaming


def with_offered(row: Cells, question: str, answer: str) -> tuple[str, str]:
    """Append the row's options to the question, and return it with the answer as a letter."""
    texts = _offered(row, answer)
    if not texts or options(question):
        return question, answer
    if not 1 < len(texts) <= len(LETTERS):
        raise UsageError(f"a question takes 2 to {len(LETTERS)} options, not {len(texts)}.")
    labels = list(LETTERS[: len(texts)])
    if answer in map(str, range(len(texts) + 1)):
        raise UsageError(
            f"the answer {answer} may count the options from 0 or from 1, or be the text of one. "
            "Give its letter."
        )
    if answer and letter(answer) not in labels:
        if texts.count(answer) != 1:
            raise UsageError(f"the answer {answer!r} is not the letter or the text of one option.")
        answer = labels[texts.index(answer)]
    return with_options(question, texts), answer


def _offered(row: Cells, answer: str) -> list[str]:
    is_letter = letter(answer) in list(LETTERS)
    for name in ("choices", "options"):
        value = row.nested(name)
        if isinstance(value, list) and value:
            return _filled(Cells({name: item}).text(name) for item in value)
        if value and is_letter and not options(row.text("question")):
            raise UsageError(f'`{name}` must be a list, such as ["red", "blue"].')
    columns = _option_columns(tuple(row.names))
    # Columns `a` and `b` alone may be the terms of a sum.
    return _filled(map(row.text, columns)) if len(columns) > 2 or is_letter else []


@lru_cache(maxsize=64)
def _option_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    found = {sign[1]: sign[0] for name in names if (sign := _OPTION.fullmatch(field(name)))}
    labels = LETTERS.lower()[: len(found)]
    return tuple(map(found.__getitem__, labels)) if found.keys() == set(labels) else ()


def _filled(cells: Iterable[str]) -> list[str]:
    """Drop trailing empty options, and refuse an empty one between others."""
    texts = list(cells)
    while texts and not texts[-1]:
        texts.pop()
    if "" in texts:
        raise UsageError(f"option {texts.index('') + 1} is empty.")
    return texts
