"""Reading untrusted Python on the host, without running any of it."""

import ast
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from symtable import SymbolTable, symtable

_FILE = "<untrusted>"
_LOCK = threading.Lock()


def parse(source: str) -> ast.Module:
    """`ast.parse` that never warns, and whose only error is `SyntaxError`."""
    with _reading():
        return ast.parse(source, _FILE)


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


@contextmanager
def _reading() -> Iterator[None]:
    # `catch_warnings` would swap the filters of every thread. This one matches our file alone.
    with _LOCK:
        warnings.filterwarnings("ignore", module=_FILE)
        try:
            yield
        except (ValueError, RecursionError, MemoryError) as error:  # A null byte, deep nesting.
            raise SyntaxError(str(error)) from error
