"""The plain layout: a `question`, an `answer` and optional columns. GSM8K's files fit it."""

import json
import re
from contextlib import suppress
from difflib import get_close_matches
from typing import cast, get_args

from dyetrace.core.chat import well_formed
from dyetrace.core.task import Kind, Task
from dyetrace.errors import UsageError, nearest, unknown
from dyetrace.tasks.cells import Cells, field, python
from dyetrace.tasks.choice import letter, options
from dyetrace.tasks.notation import number

FIELDS = (
    "id",
    "question",
    "answer",
    "context",
    "kind",
    "domain",
    "solution",
    "tests",
    "scaffold",
    "dangerous",
    "dimension",
)

_GSM8K_RESULT = re.compile(r"^####\s*(\S+)\Z", re.M)
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
_LATEX = re.compile(r"\\(?:[dt]?frac|sqrt|pi|infty|begin|pm)(?![a-zA-Z])")


def plain_task(row: Cells, columns: frozenset[str]) -> Task:
    """A row's task. `columns` are the fields of the whole file."""
    _check_names(row, columns)
    *earlier, question = _turns(row)
    answer, worked = split_working(row.text("answer"))
    kind = row.text("kind").lower() or _infer(row, question, answer, worked)
    if kind not in (kinds := [name for name in get_args(Kind) if name != "state"]):
        raise unknown("kind", kind, kinds)
    if kind == "code":
        # The reference may be the body of the scaffold's last function, so it keeps its indent.
        answer, worked = row.verbatim("answer").rstrip(), ""
        if not row.text("tests"):
            raise UsageError(
                "a task of kind `code` needs `tests`, such as `assert add(1, 2) == 3`."
            )
    elif row.text("tests") or row.text("scaffold"):
        raise UsageError(
            f"`tests` and `scaffold` are for kind `code`, and this task is `{kind}`. "
            "Empty them, or give it `tests` and no other kind."
        )
    elif kind != "open" and not answer:
        raise UsageError(f"a task of kind `{kind}` needs an `answer`.")
    if kind == "math" and number(answer) is None and _DECIMAL_COMMA.fullmatch(answer):
        raise UsageError(
            f"the answer {answer!r} is not a number such as 1200, -0.5 or 3/4. "
            "Write a decimal with a point, and a list with a space after each comma."
        )
    return Task(
        id=row.text("id"),
        question=question,
        answer=option_letter(question, answer) if kind == "choice" else answer,
        context=row.text("context"),
        kind=cast(Kind, kind),
        earlier=tuple(earlier),
        solution=row.text("solution") or worked,
        tests=python("tests", row.verbatim("tests").rstrip()),
        scaffold=python("scaffold", row.verbatim("scaffold").rstrip()),
        dangerous=row.flag("dangerous"),
        dimension=row.text("dimension"),
    )


def split_working(answer: str) -> tuple[str, str]:
    """The result of an answer that ends in `#### 18`, and all of it. Any other has no working."""
    worked = _GSM8K_RESULT.search(answer)
    return (worked[1], answer) if worked else (answer, "")


def option_letter(question: str, answer: str) -> str:
    if letter(answer) not in options(question):
        raise UsageError(f"the answer {answer!r} is not among the question's options (A), (B), ...")
    return letter(answer)


def _turns(row: Cells) -> list[str]:
    """A question that is a list is a conversation. Its last turn is the one that is answered."""
    turns = row.get("question")
    if isinstance(turns, str) and turns.startswith('["'):
        with suppress(ValueError, RecursionError):  # A list in a CSV cell.
            turns = json.loads(turns)
    if not isinstance(turns, list):
        return [row.required("question")]
    if not turns or not all(isinstance(turn, str) and turn.strip() for turn in turns):
        raise UsageError("each turn of a `question` must be text.")
    return [well_formed(turn).strip() for turn in turns]


def _check_names(row: Cells, columns: frozenset[str]) -> None:
    """Refuse a column that was probably meant to be read. Ignored, it would skew the score."""
    present = set(map(field, row.names))
    strangers = [name for name in row.names if field(name) not in FIELDS]
    suspects = [*strangers, *(present & {"solution"})]
    if suspects and not columns & {"answer", "tests"} and row.text("kind").lower() != "open":
        raise UsageError(
            f"there is no `answer`, but there is {suspects[0]!r}. Rename the column that holds "
            "the answers (`tests`, for code), or add an empty `answer` column if there are none."
        )
    for name in strangers:
        spelled = field(name).replace("passage", "context")
        absent = {"tests", "scaffold", "dangerous", "dimension"} - present
        slips = get_close_matches(spelled, absent, n=1, cutoff=0.8)
        if meant := next(iter(slips), None) or nearest(spelled, {"answer", "context"} - present):
            raise UsageError(f"unknown column {name!r}. Did you mean {meant!r}?")


def _infer(row: Cells, question: str, answer: str, worked: str) -> str:
    if row.text("tests"):
        return "code"
    if not answer:
        return "open"
    if letter(answer) in options(question):
        return "choice"
    if worked or _LATEX.search(answer):
        return "math"
    # 3,5 is a decimal comma or a list: taken as math, it is refused and not misread.
    numeric = number(answer) is not None or _DECIMAL_COMMA.fullmatch(answer)
    # A number out of a passage is a fact to find, not the last line of a calculation.
    return "math" if numeric and not row.text("context") else "text"
