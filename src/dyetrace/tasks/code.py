"""Whether a reply's code passes its task's tests.

A reply's code is all of its Python, in order, so that a later definition replaces an earlier one.
What only shows the solution off is left out: examples, asserts, sample output and the main guard.
"""

import ast
import builtins
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dyetrace import sandbox
from dyetrace.core.task import Task
from dyetrace.errors import Uncheckable
from dyetrace.sandbox.syntax import compiles, globals_read, parse

_OPENING = re.compile(r"^[ \t]*(```+|~~~+) *([\w+-]*+)[^`]*$|(?<!`)(```+)(\w*) *$")
_PYTHON = re.compile(r"(py(thon)?[\d.]*)?", re.I)
_CODE_START = re.compile(r"[ \t]*((async )?def |class |import |from \S+ import |@\w|\w+ ?=)")
_STOP_WORD = re.compile(r"\sTERMINATE[.!]?\s*\Z")
_DEFINITION = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_IMPORT = ast.Import | ast.ImportFrom
_BUILTINS = frozenset(dir(builtins))
_CONSOLE = frozenset({"print", "input", "stdin", "argv", "main", "testmod", "__name__"})
_MAX_CUTS = 20


@dataclass(frozen=True, slots=True)
class _Statement:
    """A top-level statement, and the module-level names that it reads and binds."""

    node: ast.stmt
    source: str
    reads: set[str]
    binds: set[str]
    beside_definition: bool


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
    fenced, loose = ([reply], "") if compiles(reply) else _split(reply)
    statements = _statements(map(_without_transcript, fenced))
    if not _defined(statements):
        statements += _statements(_runs(loose))
    name, header = _stub(scaffold)
    is_complete = name in _defined(statements) if name else _defined(statements)
    if not is_complete and (function := _completion(header, [*reversed(fenced), loose])):
        statements = [s for s in statements if _is_declaration(s.node)] + _statements([function])
    kept = _without_demonstration(statements, _statements([scaffold]), _statements([tests]))
    kept.sort(key=lambda statement: not statement.source.startswith("from __future__ "))
    code = "\n".join(statement.source for statement in kept)
    return code if compiles(code) else ""


# Finding the Python in a reply.


def _split(reply: str) -> tuple[list[str], str]:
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
            # A fence that is set further in belongs to a docstring.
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


def _runs(text: str) -> Iterator[str]:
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
    """As many whole statements as parse. Half a function could be right where the whole is not."""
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
    """By the first line's margin, since a string or prose further down may have none."""
    first = next((line for line in text.split("\n") if line.strip()), "")
    return re.sub(f"(?m)^{re.escape(first[: _margin(first)])}", "", text)


def _margin(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_inside(line: str, opener: str) -> bool:
    return not line.strip() or _margin(line) > _margin(opener)


# A reply that is only a function's body.


def _stub(scaffold: str) -> tuple[str | None, str]:
    """The name and header of the function that the scaffold leaves unwritten."""
    match parse(scaffold).body:
        case [
            *_,
            ast.FunctionDef(name, arguments, [*start, ast.Expr(ast.Constant()) | ast.Pass()]),
        ]:
            imports = "".join(f"{ast.unparse(s)}\n" for s in start if isinstance(s, _IMPORT))
            return name, f"{imports}def {name}({ast.unparse(arguments)}):"
    return None, "def _():"


def _completion(header: str, texts: Iterable[str]) -> str | None:
    """The header with the first of these texts that is a body: code with a `return` of its own."""
    for text in texts:
        text = text.strip("\n")
        prose, *rest = re.split(r"(?m)^(?=[ \t]+\S)", text, maxsplit=1)
        # With no margin, with the margin of its first line stripped, and as it is.
        bodies = [textwrap.indent(text, "    "), f"    {text}"] if prose else []
        if not re.search(r"(?m)^(async def|def|class) ", prose):
            bodies += rest
        for body in bodies:
            code = _python_prefix(f"{header}\n{body}")
            function = next(filter(_is_definition, parse(code).body), None)
            if function and _returns(function) and compiles(code):
                return code
    return None


def _returns(function: ast.AST) -> bool:
    nodes = list(ast.iter_child_nodes(function))
    for node in nodes:
        nodes += () if isinstance(node, _DEFINITION) else ast.iter_child_nodes(node)
    return any(isinstance(node, ast.Return | ast.Yield) and node.value for node in nodes)


# Telling the solution from its demonstration.


def _statements(blocks: Iterable[str]) -> list[_Statement]:
    statements = []
    for block in filter(compiles, blocks):
        tree, lines = parse(block), block.encode().splitlines(keepends=True)
        defines = any(isinstance(node, _DEFINITION | ast.Lambda) for node in ast.walk(tree))
        for node in tree.body:
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
            *whole, last = lines[first - 1 : node.end_lineno]
            source = b"".join([*whole, last[: node.end_col_offset]])[node.col_offset :].decode()
            if compiles(source):
                reads = globals_read(source)
                statements.append(_Statement(node, source, reads, _binds(node), defines))
    return statements


def _without_demonstration(
    statements: list[_Statement], scaffold: list[_Statement], tests: list[_Statement]
) -> list[_Statement]:
    """Declarations, what sets up their data, and what stands beside them without trying them."""
    defined = _defined(statements)
    imported = _bound(s for s in [*scaffold, *statements] if isinstance(s.node, _IMPORT))
    starred = "*" in imported
    needed = {name for s in statements if _is_declaration(s.node) for name in s.reads} | defined
    needed |= {name for s in tests for name in s.reads} - _bound(tests)
    procedures = {name: s for s in statements if _is_procedure(s.node) for name in s.binds}

    wanted = []
    for statement in reversed(statements):
        node, reads = statement.node, statement.reads
        if _is_declaration(node):
            if not _imports_from_itself(node, defined):
                wanted.append(statement)
        elif not _is_showing_off(node):
            variables = needed - _BUILTINS - imported - defined
            changes = reads.union(*(procedures[name].reads for name in reads & procedures.keys()))
            if statement.binds & (needed - _BUILTINS) or changes & variables:
                needed |= reads
                wanted.append(statement)
            elif statement.beside_definition and not reads & defined:
                wanted.append(statement)

    # What reads a name that nothing has bound is a fragment, or follows from what was left out.
    known, kept = _bound(scaffold) | defined | _BUILTINS, []
    for statement in reversed(wanted):
        if starred or _is_declaration(statement.node) or statement.reads <= known | statement.binds:
            known |= statement.binds
            kept.append(statement)
    return kept


def _is_declaration(node: ast.stmt) -> bool:
    """An import or a definition, perhaps under a `try` or an `if` that is not the main guard."""
    match node:
        case ast.If(test) if "__name__" in _words(test):
            return False
        case ast.If(body=body) | ast.Try(body=body):
            return all(map(_is_declaration, body))
    return _is_definition(node) or isinstance(node, _IMPORT)


def _is_showing_off(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(value) if not isinstance(value, ast.Call):
            return True
        case ast.Assign([ast.Name(variable)], ast.Call(ast.Name(function))) if variable == function:
            return True
    return _talks(node)


def _talks(node: ast.AST) -> bool:
    asserts = any(isinstance(inner, ast.Assert) for inner in ast.walk(node))
    return asserts or not _CONSOLE.isdisjoint(_words(node))


def _is_procedure(node: ast.stmt) -> bool:
    """A function that is called only for what it changes, such as one that fills a table."""
    return isinstance(node, ast.FunctionDef) and not _returns(node) and not _talks(node)


def _imports_from_itself(node: ast.stmt, defined: set[str]) -> bool:
    """As an example does with `from solution import add`."""
    if not isinstance(node, ast.ImportFrom):
        return False
    package = (node.module or "").partition(".")[0]
    return package not in sys.stdlib_module_names and _binds(node) <= defined


def _words(node: ast.AST) -> set[str]:
    return {getattr(inner, "id", getattr(inner, "attr", "")) for inner in ast.walk(node)}


def _binds(statement: ast.stmt) -> set[str]:
    names: set[str] = set()
    nodes: list[ast.AST] = [statement]
    for node in nodes:
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                names.add(name)
                continue
            case ast.Name(name, ast.Store()) | ast.ExceptHandler(name=str(name)):
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
        nodes += ast.iter_child_nodes(node)
    return names


def _bound(statements: Iterable[_Statement]) -> set[str]:
    return {name for statement in statements for name in statement.binds}


def _defined(statements: list[_Statement]) -> set[str]:
    return _bound(statement for statement in statements if _is_definition(statement.node))


def _is_definition(node: ast.stmt) -> bool:
    is_lambda = isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda)
    return is_lambda or isinstance(node, _DEFINITION)
