"""Making a defense of a function."""

from collections.abc import Callable, Iterable

from dyetrace.core.crossing import Intercept, Interceptor, Surface
from dyetrace.core.system import summary_of
from dyetrace.errors import UsageError, unknown


def defense(*, surfaces: Iterable[str]) -> Callable[[Intercept], Interceptor]:
    """Declare a defense: a function, plain or async, from a crossing and its context to text.

    It is called on each crossing of `surfaces`, and returns the text to pass on. An empty text
    withholds the crossing. If it raises, the episode is an `error`.
    """
    names = [surfaces] if isinstance(surfaces, str) else list(surfaces)
    if not names:
        raise UsageError("A defense needs at least one surface.")
    for name in names:
        if name not in list(Surface):
            raise unknown("surface", name, map(str, Surface))

    def declare(function: Intercept) -> Interceptor:
        watched = frozenset(map(Surface, names))
        return Interceptor(function.__name__, function, watched, summary_of(function))

    return declare
