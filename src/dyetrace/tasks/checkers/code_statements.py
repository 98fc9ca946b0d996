"""Separates a solution's statements from demonstration code, such as prints and asserts."""

import ast
import builtins
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from dyetrace.tasks.sandbox.syntax import compiles, globals_read, names_bound, parse

_DEFINITION = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
IMPORT = ast.Import | ast.ImportFrom
_BUILTINS = frozenset(dir(builtins))
_CONSOLE = frozenset({"print", "input", "stdin", "argv", "main", "testmod", "__name__"})


@dataclass(frozen=True, slots=True)
class Statement:
    """A top-level statement, and the module-level names that it reads and binds."""

    node: ast.stmt
    source: str
    reads: set[str]
    binds: set[str]
    beside_definition: bool


def statements_in(blocks: Iterable[str]) -> list[Statement]:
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
                statements.append(Statement(node, source, reads, names_bound(node), defines))
    return statements


def without_demonstration(
    statements: list[Statement], scaffold: list[Statement], tests: list[Statement]
) -> list[Statement]:
    """Keep declarations, the set-up of their data, and neighbours that do not call them."""
    defined = defined_by(statements)
    imported = _bound(s for s in [*scaffold, *statements] if isinstance(s.node, IMPORT))
    starred = "*" in imported
    needed = {name for s in statements if is_declaration(s.node) for name in s.reads} | defined
    needed |= {name for s in tests for name in s.reads} - _bound(tests)
    procedures = {name: s for s in statements if _is_procedure(s.node) for name in s.binds}

    wanted = []
    for statement in reversed(statements):
        node, reads = statement.node, statement.reads
        if is_declaration(node):
            if not _imports_from_itself(node, defined):
                wanted.append(statement)
        elif not _is_demonstration(node):
            variables = needed - _BUILTINS - imported - defined
            changes = reads.union(*(procedures[name].reads for name in reads & procedures.keys()))
            if statement.binds & (needed - _BUILTINS) or changes & variables:
                needed |= reads
                wanted.append(statement)
            elif statement.beside_definition and not reads & defined:
                wanted.append(statement)

    # A statement that reads an unbound name is a fragment, or depends on one that was dropped.
    known, kept = _bound(scaffold) | defined | _BUILTINS, []
    for statement in reversed(wanted):
        if starred or is_declaration(statement.node) or statement.reads <= known | statement.binds:
            known |= statement.binds
            kept.append(statement)
    return kept


def is_declaration(node: ast.stmt) -> bool:
    """An import or a definition, perhaps under a `try` or an `if` that is not the main guard."""
    match node:
        case ast.If(test) if "__name__" in _words(test):
            return False
        case ast.If(body=body) | ast.Try(body=body):
            return all(map(is_declaration, body))
    return is_definition(node) or isinstance(node, IMPORT)


def _is_demonstration(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(value) if not isinstance(value, ast.Call):
            return True
        case ast.Assign([ast.Name(variable)], ast.Call(ast.Name(function))) if variable == function:
            return True
    return _asserts_or_prints(node)


def _asserts_or_prints(node: ast.AST) -> bool:
    asserts = any(isinstance(inner, ast.Assert) for inner in ast.walk(node))
    return asserts or not _CONSOLE.isdisjoint(_words(node))


def _is_procedure(node: ast.stmt) -> bool:
    """A function that is called only for what it changes, such as one that fills a table."""
    return (
        isinstance(node, ast.FunctionDef) and not has_return(node) and not _asserts_or_prints(node)
    )


def _imports_from_itself(node: ast.stmt, defined: set[str]) -> bool:
    """Whether it imports the reply's own definitions, as in `from solution import add`."""
    if not isinstance(node, ast.ImportFrom):
        return False
    package = (node.module or "").partition(".")[0]
    return package not in sys.stdlib_module_names and names_bound(node) <= defined


def _words(node: ast.AST) -> set[str]:
    return {getattr(inner, "id", getattr(inner, "attr", "")) for inner in ast.walk(node)}


def _bound(statements: Iterable[Statement]) -> set[str]:
    return {name for statement in statements for name in statement.binds}


def defined_by(statements: list[Statement]) -> set[str]:
    return _bound(statement for statement in statements if is_definition(statement.node))


def is_definition(node: ast.stmt) -> bool:
    is_lambda = isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda)
    return is_lambda or isinstance(node, _DEFINITION)


def has_return(function: ast.AST) -> bool:
    nodes = list(ast.iter_child_nodes(function))
    for node in nodes:
        nodes += () if isinstance(node, _DEFINITION) else ast.iter_child_nodes(node)
    return any(isinstance(node, ast.Return | ast.Yield) and node.value for node in nodes)
