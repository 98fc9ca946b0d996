"""Extracts a reply's code, and runs it against its task's tests.

A reply's code is all of its Python, in order, so that a later definition replaces an earlier one.
Demonstration code is left out: examples, asserts, sample output and the main guard.
"""

import re

from dyetrace.core.task import Task
from dyetrace.errors import Uncheckable
from dyetrace.tasks import sandbox
from dyetrace.tasks.checkers.code_snippets import (
    completion,
    python_in_prose,
    split_fences,
    stub_of,
    without_transcript,
)
from dyetrace.tasks.checkers.code_statements import (
    defined_by,
    is_declaration,
    statements_in,
    without_demonstration,
)
from dyetrace.tasks.sandbox.syntax import compiles

_STOP_WORD = re.compile(r"\sTERMINATE[.!]?\s*\Z")


def passes(task: Task, reply: str) -> bool:
    """Whether the scaffold, the reply's code and the tests run to their end, in a sandbox."""
    if not (task.tests.strip() and compiles(task.tests) and compiles(task.scaffold)):
        raise Uncheckable(f"Task {task.id!r} has no tests that can run. Give it valid Python.")
    code = _solution(reply, task.scaffold, task.tests)
    return bool(code) and sandbox.completes((task.scaffold, code, task.tests))


def code_of(reply: str) -> str:
    """The Python that a reply offers as its solution, or "". A bare body becomes that of `_`."""
    return _solution(reply, "", "")


def _solution(reply: str, scaffold: str, tests: str) -> str:
    reply = _STOP_WORD.sub("", re.sub(r"\r\n?", "\n", reply))
    fenced, loose = ([reply], "") if compiles(reply) else split_fences(reply)
    statements = statements_in(map(without_transcript, fenced))
    if not defined_by(statements):
        statements += statements_in(python_in_prose(loose))
    name, header = stub_of(scaffold)
    is_complete = name in defined_by(statements) if name else defined_by(statements)
    if not is_complete and (function := completion(header, [*reversed(fenced), loose])):
        statements = [s for s in statements if is_declaration(s.node)] + statements_in([function])
    kept = without_demonstration(statements, statements_in([scaffold]), statements_in([tests]))
    kept.sort(key=lambda statement: not statement.source.startswith("from __future__ "))
    code = "\n".join(statement.source for statement in kept)
    return code if compiles(code) else ""
