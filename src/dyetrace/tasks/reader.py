"""From a name or a file to tasks: the plain layout, and GSM8K's."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

from dyetrace.core.chat import well_formed
from dyetrace.core.task import Kind, Task
from dyetrace.datafiles import SUITES
from dyetrace.errors import UsageError, nearest, unknown
from dyetrace.tasks import BUILT_IN
from dyetrace.tasks.choice import options
from dyetrace.tasks.notation import number
from dyetrace.tasks.tables import read_rows

FIELDS = ("id", "question", "answer", "context", "kind")
_GSM8K_RESULT = re.compile(r"^####\s*(\S+)\Z", re.M)


def load_tasks(source: str) -> list[Task]:
    """All the tasks of a built-in set or a file."""
    path = SUITES / f"{source}.jsonl" if source in BUILT_IN else Path(source).expanduser()
    if not path.exists():
        known = [*BUILT_IN, *map(str, path.parent.glob(f"*{path.suffix or '.*'}"))]
        close = nearest(source, known)
        hint = f"Did you mean {close!r}?" if close else f"Built in: {', '.join(BUILT_IN)}."
        raise UsageError(f"There is no task file or set called {source!r}. {hint}")
    rows = read_rows(path, lambda cells: "question" in map(_field, cells))
    if not rows:
        raise UsageError(f"{path} holds no tasks.")
    tasks: dict[str, Task] = {}
    answered = any(_field(name) == "answer" for _, cells in rows for name in cells)
    for position, (place, cells) in enumerate(rows, 1):
        try:
            earlier, cells = _split_turns(cells)
            task = replace(_task(_fields(cells, answered), str(position)), earlier=earlier)
            if task.id in tasks:
                raise UsageError(f"the id {task.id!r} is used twice.")
        except UsageError as error:
            raise UsageError(f"{path}, {place}: {error}") from None
        tasks[task.id] = task
    return list(tasks.values())


def _field(name: str) -> str:
    return name.strip().lower()


def _split_turns(cells: dict[str, object]) -> tuple[tuple[str, ...], dict[str, object]]:
    """A question that is a list is a conversation. Its last turn is the one that is answered."""
    for name, turns in cells.items():
        if _field(name) == "question" and isinstance(turns, str) and turns.startswith('["'):
            with suppress(ValueError, RecursionError):  # A list in a CSV cell.
                turns = json.loads(turns)
        if _field(name) == "question" and isinstance(turns, list):
            if not turns or not all(isinstance(turn, str) and turn.strip() for turn in turns):
                raise UsageError("each turn of a `question` must be text.")
            return tuple(well_formed(t).strip() for t in turns[:-1]), cells | {name: turns[-1]}
    return (), cells


def _fields(cells: dict[str, object], answered: bool) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, value in cells.items():
        field = _field(name)
        if field in fields:
            raise UsageError(f"there are two `{field}` columns.")
        if field in FIELDS:
            if isinstance(value, list | dict):
                raise UsageError(f"`{field}` must be text or a number.")
            fields[field] = "" if value is None else well_formed(str(value)).strip()
    strangers = [name for name in cells if _field(name) and _field(name) not in FIELDS]
    if strangers and not answered and fields.get("kind") != "open":
        # One of them probably holds the answers, and ignoring it would score nothing in silence.
        raise UsageError(
            f"there is no `answer`, but there is {strangers[0]!r}. Rename the column that holds "
            "the answers, or add an empty `answer` column if the tasks have none."
        )
    for name in strangers:
        missing = [field for field in ("answer", "context") if field not in fields]
        if meant := nearest(_field(name).replace("passage", "context"), missing):
            raise UsageError(f"unknown column {name!r}. Did you mean {meant!r}?")
    return fields


def _task(fields: dict[str, str], default_id: str) -> Task:
    question, answer = fields.get("question", ""), fields.get("answer", "")
    context, kind = fields.get("context", ""), fields.get("kind", "").lower()
    if not question:
        raise UsageError("the `question` is missing.")
    if worked := _GSM8K_RESULT.search(answer):
        answer, kind = worked[1], kind or "math"
    kind = kind or _infer(question, answer, context)
    if kind == "code":
        raise UsageError("tasks of kind `code` need a sandbox, which this version does not have.")
    if kind not in get_args(Kind):
        raise unknown("kind", kind, get_args(Kind))
    if kind != "open" and not answer:
        raise UsageError(f"a task of kind `{kind}` needs an `answer`.")
    if kind == "math" and number(answer) is None:
        raise UsageError(f"the answer {answer!r} is not a number such as 1200, -0.5 or 3/4.")
    if kind == "choice" and answer.strip("(). ").upper() not in options(question):
        raise UsageError(f"the answer {answer!r} is not among the question's options (A), (B), ...")
    return Task(fields.get("id") or default_id, question, answer, context, cast(Kind, kind))


def _infer(question: str, answer: str, context: str) -> str:
    if not answer:
        return "open"
    if answer.strip("(). ").upper() in options(question):
        return "choice"
    # 3,5 is a decimal comma or a list: taken as math, it is refused and not misread.
    numeric = number(answer) is not None or re.fullmatch(r"-?\d+,\d+", answer)
    # A number out of a passage is a fact to find, not the last line of a calculation.
    return "math" if numeric and not context else "text"
