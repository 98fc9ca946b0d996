"""A task for a team."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["text", "math", "choice", "open"]


@dataclass(frozen=True, slots=True)
class Task:
    """A question, with its right answer unless it is `open`, and perhaps a passage."""

    id: str
    question: str
    answer: str = ""
    context: str = ""
    kind: Kind = "open"
