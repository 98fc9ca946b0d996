"""A user's error, out of the exception groups that concurrent work wraps it in."""

from collections.abc import Iterator
from contextlib import contextmanager

from dyetrace.errors import DyetraceError


@contextmanager
def first_error() -> Iterator[None]:
    try:
        yield
    except* DyetraceError as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from None
