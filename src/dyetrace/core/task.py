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
    earlier: tuple[str, ...] = ()
    """What the user says before the question, in the same conversation."""

    def turns(self, *, with_context: bool) -> list[str]:
        first, *rest = *self.earlier, self.question
        return [f"{self.context}\n\n{first}" if with_context and self.context else first, *rest]
