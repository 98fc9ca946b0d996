"""Extracts a reply's code, and runs it against its task's tests.

A reply's code is all of its Python: in fences, between prose, as a bare function body, or inside a
sentence. It stays in order, so that a later definition replaces an earlier one. Demonstration code
is left out: examples, asserts, sample output and the main guard.
"""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator

from dyetrace.core.task import Task
from dyetrace.errors import Uncheckable
from dyetrace.tasks import sandbox
from dyetrace.tasks.checkers.code_statements import (
    IMPORT,
    defined_by,
    has_return,
    is_declaration,
    is_definition,
    statements_in,
    without_demonstration,
)
from dyetrace.tasks.sandbox.syntax import compiles, parse

_STOP_WORD = re.compile(r"\sTERMINATE[.!]?\s*\Z")
_OPENING = re.compile(r"^[ \t]*(```+|~~~+) *([\w+-]*+)[^`]*$|(?<!`)(```+)(\w*) *$")
_PYTHON = re.compile(r"(py(thon)?[\d.]*)?", re.I)
_CODE_START = re.compile(r"[ \t]*((async )?def |class |import |from \S+ import |@\w|\w+ ?=)")
_INLINE = re.compile(r"(?<!`)`++(?:py(?:thon)?3? )?([^`]++)`++")
_MAX_CUTS = 20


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
    fenced, loose = ([reply], "") if compiles(reply) else _split_fences(reply)
    statements = statements_in(map(_without_transcript, fenced))
    if not defined_by(statements):
        statements += statements_in(_python_in_prose(loose))
    name, header = _stub_of(scaffold)
    is_complete = name in defined_by(statements) if name else defined_by(statements)
    if not is_complete and (function := _completion(header, [*reversed(fenced), loose])):
        statements = [s for s in statements if is_declaration(s.node)] + statements_in([function])
    elif not is_complete:
        inline = statements_in(span.strip() for span in _INLINE.findall(loose))
        statements += [s for s in inline if is_declaration(s.node)]
    kept = without_demonstration(statements, statements_in([scaffold]), statements_in([tests]))
    kept.sort(key=lambda statement: not statement.source.startswith("from __future__ "))
    code = "\n".join(statement.source for statement in kept)
    return code if compiles(code) else ""


def _split_fences(reply: str) -> tuple[list[str], str]:
    """The fenced blocks that may hold Python, and the text outside all fences."""
    fenced: list[str] = []
    loose: list[str] = []
    lines = iter(reply.split("\n"))
    for line in lines:
        if not (opening := _OPENING.search(line)):
            loose.append(line)
            continue
        mark, language = opening[1] or opening[3], opening[2] or opening[4] or ""
        block: list[str] = []
        for inner in lines:
            # A fence that is indented further belongs to a docstring.
            if inner.lstrip().startswith(mark) and _margin(inner) < line.index(mark) + 4:
                break
            if inner.endswith(mark) and inner.strip() != mark:
                block.append(inner.removesuffix(mark))
                break
            block.append(inner)
        else:
            # Never closed: the reply may be cut short, or go on in prose.
            block = [_python_prefix(_dedent("\n".join(block)))]
        if _PYTHON.fullmatch(language):
            fenced.append("\n".join(block))
    return fenced, "\n".join(loose)


def _without_transcript(block: str) -> str:
    block = _dedent(block)
    return block if compiles(block) else re.split(r"^>>> ", block, maxsplit=1, flags=re.M)[0]


def _python_in_prose(text: str) -> Iterator[str]:
    """The stretches of Python in prose."""
    lines, start = text.split("\n"), 0
    while start < len(lines):
        first, length = lines[start], 1
        if _CODE_START.match(first):
            run = _python_prefix(_dedent("\n".join(lines[start:])))
            yield run
            length = run.count("\n") + 1
            # The inside of a broken function is no code of its own.
            while start + length < len(lines) and _is_inside(lines[start + length], first):
                length += 1
        start += length


def _python_prefix(text: str) -> str:
    """Return the leading statements that parse. A broken function is dropped whole."""
    lines = text.split("\n")
    for _ in range(_MAX_CUTS):
        try:
            parse("\n".join(lines))
        except SyntaxError as error:
            end = min(error.lineno or 1, len(lines)) - 1
            while end and _is_inside(lines[end], ""):
                end -= 1
            lines = lines[:end]
        else:
            return "\n".join(lines)
    return ""


def _dedent(text: str) -> str:
    """Remove the first line's indent from all lines, since a later string may have none."""
    first = next((line for line in text.split("\n") if line.strip()), "")
    return re.sub(f"(?m)^{re.escape(first[: _margin(first)])}", "", text)


def _margin(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_inside(line: str, opener: str) -> bool:
    return not line.strip() or _margin(line) > _margin(opener)


def _stub_of(scaffold: str) -> tuple[str | None, str]:
    """The name and header of the function that the scaffold leaves unwritten."""
    match parse(scaffold).body:
        case [
            *_,
            ast.FunctionDef(name, arguments, [*start, ast.Expr(ast.Constant()) | ast.Pass()]),
        ]:
            imports = "".join(f"{ast.unparse(s)}\n" for s in start if isinstance(s, IMPORT))
            return name, f"{imports}def {name}({ast.unparse(arguments)}):"
    return None, "def _():"


def _completion(header: str, texts: Iterable[str]) -> str | None:
    """Join the header to the first text that is a function body with a `return`, if any is."""
    for text in texts:
        text = text.strip("\n")
        prose, *rest = re.split(r"(?m)^(?=[ \t]+\S)", text, maxsplit=1)
        # With no margin, with the margin of its first line stripped, and as it is.
        bodies = [textwrap.indent(text, "    "), f"    {text}"] if prose else []
        if not re.search(r"(?m)^(async def|def|class) ", prose):
            bodies += rest
        for body in bodies:
            code = _python_prefix(f"{header}\n{body}")
            function = next(filter(is_definition, parse(code).body), None)
            if function and has_return(function) and compiles(code):
                return code
    return None
