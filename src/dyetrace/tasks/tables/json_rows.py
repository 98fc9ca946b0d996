"""Rows from JSON or JSON Lines."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dyetrace.datafiles import MOST_LEVELS, check_nesting, syntax_hint, too_deep, unfenced
from dyetrace.errors import UsageError
from dyetrace.tasks.tables.cells import Header, Row, Table, filled, kept, repeated

_NOT_BLANK = re.compile(r"\S")


def json_table(path: Path, text: str, header: Header) -> Table:
    return Table(kept(path, filled(_rows(path, unfenced(text), header))))


def _rows(path: Path, text: str, header: Header) -> Iterator[Row]:
    for line, value, is_whole_file in _values(path, text):
        if is_whole_file and isinstance(value, dict):
            value = _unwrapped(path, value, header)
        places = [(f"line {line}", value)]
        if isinstance(value, list):
            start = "" if is_whole_file else f"line {line}, "
            places = [(f"{start}item {number}", item) for number, item in enumerate(value, 1)]
        for place, item in places:
            if not isinstance(item, dict | None):
                raise UsageError(f"{path}, {place}: expected an object with a question.")
            yield place, item or {}


def _values(path: Path, text: str) -> Iterator[tuple[int, Any, bool]]:
    """Each value with its first line, and whether it is the only one."""
    # Numbers stay as written: 1.50 is not the text answer 1.5.
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, object_pairs_hook=_object)
    first = position = _after_blanks(text, 0)
    counted, line = 0, 1
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise UsageError(
                f"{path}, line {error.lineno}: not JSON ({error.msg.removesuffix(' at')})."
                + syntax_hint(text, error.pos)
            ) from error
        except RecursionError:
            raise too_deep(f"{path}, line {line}") from None
        except UsageError as error:
            raise UsageError(f"{path}, from line {line}: {error}") from None
        if text.count("[", position, end) + text.count("{", position, end) > MOST_LEVELS:
            check_nesting(value, f"{path}, line {line}")
        following = _after_blanks(text, end)
        yield line, value, position == first and following == len(text)
        position = following


def _after_blanks(text: str, position: int) -> int:
    return found.start() if (found := _NOT_BLANK.search(text, position)) else len(text)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a dict, refusing a duplicate key: it often means two tasks whose braces were lost."""
    if len(found := dict(pairs)) < len(pairs):
        key = repeated(key for key, _ in pairs)
        raise UsageError(f"an object has the key {key!r} twice. Remove one, or make two objects.")
    return found


def _unwrapped(path: Path, value: dict[str, Any], header: Header) -> object:
    """The rows of `{"tasks": [...]}`, or of pandas's `{"question": {"0": ...}, ...}`."""
    if header.fit(list(value)):
        if not all(isinstance(column, dict) for column in value.values()):
            return value
        index = dict.fromkeys(key for column in value.values() for key in column)
        return [{name: column.get(key) for name, column in value.items()} for key in index]
    lists = [
        key for key, rows in value.items() if isinstance(rows, list) and _has_task(rows, header)
    ]
    if len(lists) > 1:
        raise UsageError(
            f"{path} has tasks under several keys: {', '.join(map(repr, lists))}. "
            "Put them in one list, or save each as its own file."
        )
    return value[lists[0]] if lists else value


def _has_task(rows: list[Any], header: Header) -> bool:
    return any(isinstance(row, dict) and header.fit(list(row)) for row in rows)
