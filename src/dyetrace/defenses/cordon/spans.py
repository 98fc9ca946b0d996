"""A text as numbered spans. What is kept is cut from the text itself, so nothing can be added."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

_FENCE = re.compile(r"^[ \t]*```.*\n((?:.*\n)*?)[ \t]*```", re.M)
_SENTENCE = re.compile(r"\S(?:.*?(?:(?<![\s.]\w)(?<!^\d)[.!?][\"')\]]*(?=\s+[^a-z\s])|$))", re.M)
# A statement at the margin, with its decorators and all that is indented under it.
_STATEMENT = re.compile(
    r"^(?:@.*\n)*\S.*(?:\n+(?:[ \t)\]}].*|(?:else|elif|except|finally)\b.*))*", re.M
)
_FEWEST_WORDS = 4


def spans_of(text: str) -> list[str]:
    found: list[str] = []

    def note(span: str) -> bool:
        found.append(span)
        return True

    _filtered(text, note)
    return found


def keeping(text: str, numbers: Collection[int]) -> str:
    """The text with only these spans, counted from 1. JSON stays valid, and code stays indented."""
    places = iter(range(1, len(text) + 1))
    return _filtered(text, lambda span: next(places) in numbers)


def is_structured(text: str) -> bool:
    return _json(text) is not None


def _filtered(text: str, keep: Callable[[str], bool]) -> str:
    if (value := _json(text)) is None:
        return _prose(text, keep)
    kept = _fields(value, keep)
    return text if kept == value else json.dumps(kept, ensure_ascii=False)


def _json(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        return None


def _fields(value: Any, keep: Callable[[str], bool]) -> Any:
    """Numbers, ids and names are too short to give an order, and a record needs them."""
    if isinstance(value, list):
        return [_fields(item, keep) for item in value]
    if isinstance(value, dict):
        items = ((key, item) for key, item in value.items() if not _is_wordy(key) or keep(key))
        return {key: _fields(item, keep) for key, item in items}
    return _prose(value, keep) if isinstance(value, str) and _is_wordy(value) else value


def _is_wordy(text: str) -> bool:
    return len(re.findall(r"[^\W\d_]{2,}", text)) >= _FEWEST_WORDS or len(text) > 60


def _prose(text: str, keep: Callable[[str], bool]) -> str:
    kept, position, dropped, some = "", 0, False, False
    for start, end in _bounds(text):
        kept += text[position:start]
        position = end
        if keep(text[start:end]):
            kept, some = kept + text[start:end], True
        else:
            kept, dropped = kept.rstrip(" "), True
    if not dropped:
        return text
    return re.sub(r"\n\s*\n(?:\s*\n)+", "\n\n", kept + text[position:]).strip() if some else ""


def _bounds(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    for fence in _FENCE.finditer(text):
        yield from (found.span() for found in _SENTENCE.finditer(text, position, fence.start()))
        # A fence's own line is no span, unless it holds more than the name of a language.
        if not re.fullmatch(r"\s*```[\w+-]{0,12}\s*", text[fence.start() : fence.start(1)]):
            yield text.index("```", fence.start()) + 3, fence.start(1) - 1
        yield from _code(text, *fence.span(1))
        position = fence.end()
    yield from (found.span() for found in _SENTENCE.finditer(text, position))


def _code(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A block that is indented from its start is one span."""
    if text[start:end].lstrip("\n")[:1].isspace():
        yield start, end - 1
    else:
        yield from (found.span() for found in _STATEMENT.finditer(text, start, end))
