"""Runs in Monty before a program of the shared subset, in place of builtins that differ there.

Each acts as CPython's does, or raises. A program that raises has not passed.
"""

from typing import Any

_cpython_own_sum, _cpython_own_chr = sum, chr


def _cpython_sum(items: Any, start: Any = 0) -> Any:
    """Python 3.11 adds floats in turn. Monty, like 3.12, makes up for the rounding."""
    values, total = list(items), start
    for value in values:
        if isinstance(items, set) and not isinstance(value, int):
            raise ValueError("the sum depends on the order of a set")
        total = total + value
    if total != _cpython_own_sum(values, start):
        raise ValueError("the sum depends on how it is rounded")
    return total


def _cpython_chr(code: int) -> str:
    if code > 127:
        raise ValueError("what a character is depends on the version of Unicode")
    return _cpython_own_chr(code)


def _cpython_str(value: Any = "") -> str:
    """Monty may round a float's last digit the other way, and shortens what is deeply nested."""
    text = str(value)
    if not isinstance(value, str):
        for word in text.split():
            if "..." in word or ("." in word and len([c for c in word if c.isdigit()]) > 15):
                raise ValueError("the text may be written in another way")
    return text


def _cpython_formatted(value: Any, spec: str) -> Any:
    """Monty applies a format such as `>5` to anything."""
    if spec and not isinstance(value, (int, float, str)):
        raise TypeError("only a number or a string takes a format")
    if not spec.endswith("f"):
        _cpython_str(value)
    return value


# Monty's own iterators copy their source at once, and so miss what a loop does to it.
class _CPythonZip:
    def __init__(self, *sources: Any) -> None:
        self.sources = [iter(source) for source in sources]

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        if not self.sources:
            raise StopIteration
        return tuple([next(source) for source in self.sources])


class _CPythonEnumerate:
    def __init__(self, source: Any, start: int = 0) -> None:
        if not isinstance(start, int):
            raise TypeError("the start is no integer")
        self.source, self.count = iter(source), start - 1

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        self.count = self.count + 1
        return self.count, next(self.source)


class _CPythonReversed:
    def __init__(self, source: Any) -> None:
        if not isinstance(source, (list, tuple, str, range)):
            raise TypeError("the source is no sequence")
        self.source, self.place = source, len(source)

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        self.place = self.place - 1
        if not 0 <= self.place < len(self.source):
            raise StopIteration
        return self.source[self.place]
