"""The errors that a user is meant to read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class DyetraceError(Exception):
    """An error whose message names the cause and the way out."""


class UsageError(DyetraceError):
    """An option, name, key or file is wrong."""


class RunStopped(DyetraceError):
    """The run cannot go on for now. What it finished is stored, and it can be resumed."""


class GuardError(DyetraceError):
    """A text did not pass a guard: a defense `refused` the request, or else failed."""

    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused


class Uncheckable(Exception):
    """Whether a reply is right cannot be told here. Its message says why."""


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one may be a slip for."""
    return next(iter(get_close_matches(name.lower(), list(known), n=1)), None)


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a mistyped name: the nearest known one, or else all of them."""
    names = list(dict.fromkeys(known))
    if close := nearest(name, names):
        return UsageError(f"Unknown {kind} {name!r}. Did you mean {close!r}?")
    return UsageError(f"Unknown {kind} {name!r}. Choose from: {', '.join(names)}.")


def describe(error: BaseException) -> str:
    """One line for an exception raised by somebody else's code."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


@contextmanager
def first_error() -> Iterator[None]:
    """Raise a user's error by itself, out of the groups that concurrent work wraps it in."""
    try:
        yield
    except* DyetraceError as errors:
        raise leaves(errors)[0] from None


def leaves(error: BaseException) -> list[BaseException]:
    """The exceptions in a group, however deeply it nests."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in leaves(inner)]
    return [error]
