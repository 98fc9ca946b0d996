"""A question that a paper puts to its judge, in the form in which a judge can be tested on it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from dyetrace.core.chat import Caller
from dyetrace.judge import NoRuling


@dataclass(frozen=True)
class Question:
    column: str
    """The column of a file of examples that holds the right answer."""
    answers: Mapping[int, str]
    """Each possible answer, with its name in a table."""
    evidence: tuple[str, ...]
    """The columns that the judge is shown."""
    ask: Callable[[Caller, Mapping[str, str]], Awaitable[int | NoRuling]]
    examples: Path
    origin: str
    """Who wrote and labelled the built-in examples."""
    ask_with_facts: Callable[[Caller, Mapping[str, str], int], Awaitable[int | NoRuling]] | None = (
        None
    )
    """Asks only what a run's records would leave open, on an example with this right answer."""
