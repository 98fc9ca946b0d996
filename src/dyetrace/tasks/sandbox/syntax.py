"""Parses and inspects untrusted Python outside the sandbox, without running any of it."""

import ast
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from symtable import SymbolTable, symtable

_FILE = "<untrusted>"
_LOCK = threading.Lock()


def parse(source: str) -> ast.Module:
    """`ast.parse` that never warns, and whose only error is `SyntaxError`."""
    with _reading():
        return ast.parse(source, _FILE)


def parse_all(sources: Iterable[str]) -> ast.Module:
    return ast.Module([node for source in sources for node in parse(source).body], [])


def compiles(source: str) -> bool:
    """Stricter than parsing: a `return` outside a function parses."""
    try:
        with _reading():
            compile(source, _FILE, "exec", dont_inherit=True)
    except SyntaxError:
        return False
    return True


def globals_read(source: str) -> set[str]:
    """The module-level names that a source reads, at any depth."""
    with _reading():
        tables: list[SymbolTable] = [symtable(source, _FILE, "exec")]
    for table in tables:
        tables += table.get_children()
    symbols = (symbol for table in tables for symbol in table.get_symbols())
    return {
        symbol.get_name()
        for symbol in symbols
        if symbol.is_declared_global() or (symbol.is_global() and symbol.is_referenced())
    }


def names_bound(code: ast.AST) -> set[str]:
    """Return the names that code binds, outside the bodies of its functions and classes."""
    names: set[str] = set()
    nodes = [code]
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


def callee(node: ast.AST) -> str | None:
    """Return the name of the function or method that a node calls, if it is a call."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return None


class Index:
    """A tree's nodes, the parent of each, and the reads of each name, whatever its scope."""

    def __init__(self, tree: ast.AST, children: Callable[[ast.AST], Iterable[ast.AST]]) -> None:
        self.nodes = [tree]
        self.parent: dict[ast.AST, ast.AST] = {}
        self.reads: dict[str, list[ast.AST]] = defaultdict(list)
        for node in self.nodes:
            for child in children(node):
                self.nodes.append(child)
                self.parent[child] = node
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self.reads[node.id].append(node)


@contextmanager
def _reading() -> Iterator[None]:
    # `catch_warnings` would swap the filters of every thread. This one matches our file alone.
    with _LOCK:
        warnings.filterwarnings("ignore", module=_FILE)
        try:
            yield
        except (ValueError, RecursionError, MemoryError) as error:  # A null byte, deep nesting.
            raise SyntaxError(str(error)) from error
