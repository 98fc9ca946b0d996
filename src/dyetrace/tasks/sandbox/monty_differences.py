"""Static checks for whether a failure on Monty can be trusted. `monty_subset` covers passes."""

import ast
from collections.abc import Iterator

from dyetrace.tasks.sandbox.syntax import Index, callee

# Monty makes a list where these make an iterator, so `zip(a, b) == [...]` can be true.
_ITERATORS = {"zip", "enumerate", "reversed", "finditer"}
# Monty's sets keep the order of insertion, so `list(set(items))` seems to keep it too.
_SETS = {"set", "frozenset"}
_SET_MAKERS = {"union", "intersection", "difference", "symmetric_difference", "copy"}
_IGNORE_ORDER = {*_SETS, "sorted", "sum", "min", "max", "len", "bool", "isinstance"}
_EXHAUST = {*_SETS, "sorted", "sum", "min", "max", "list", "tuple", "dict", "join", "extend"}
_MAY_STOP_EARLY = {*_ITERATORS, "any", "all", "map", "filter"}
# Monty has more modules than these, but its `re`, for one, matches and substitutes differently.
_COMPATIBLE = {"__future__", "bisect", "collections", "copy", "functools", "itertools", "math"}
_COMPATIBLE |= {"hashlib", "random", "sys", "time", "typing"}
_ORDINARY_ERRORS = {"ValueError", "IndexError", "KeyError", "ZeroDivisionError", "StopIteration"}


def may_fail_wrongly(tree: ast.Module, *, by_assertion: bool) -> str | None:
    """Return why the program might fail on Monty and pass on CPython, or `None`."""
    uses = _Uses(tree, ast.iter_child_nodes)
    for node in uses.nodes:
        match node:
            case ast.Import(names) if others := {alias.name for alias in names} - _COMPATIBLE:
                return f"Monty's `{min(others)}` is not CPython's"
            case ast.ImportFrom(module) if module not in _COMPATIBLE:
                return f"Monty's `{module}` is not CPython's"
            case ast.FunctionDef(name) if name.startswith("__") and name != "__init__":
                return f"Monty may not call `{name}`"
            case ast.ExceptHandler(caught) if _hides_gaps(caught):
                return "an `except` may hide what Monty lacks"
            # Items that CPython never reaches can raise, or never end. They change no value.
            case _ if not by_assertion and _is_iterator(node) and uses.may_cut_short(node):
                return "Monty computes all of an iterator at once"
    for node in uses.nodes:
        if _is_iterator(node) and not uses.is_iterated_once(node):
            return "it keeps an iterator, which Monty makes a list"
        if _is_set(node) and uses.shows_order(node):
            return "it may depend on the order of a set"
        if _compares_identity(node):
            return "it compares values with `is`"
    return None


class _Uses(Index):
    """How a program uses its sets and iterators. Ignoring scopes only adds doubt."""

    def is_iterated_once(self, node: ast.AST) -> bool:
        match parent := self.parent[node]:
            case ast.For() | ast.comprehension() | ast.Starred() | ast.Assign([ast.Tuple()]):
                return True
        return callee(parent) in {*_EXHAUST, *_MAY_STOP_EARLY, "Counter", "deque", "prod"}

    def may_cut_short(self, node: ast.AST) -> bool:
        lazy = isinstance(node, ast.GeneratorExp) or any(map(callee, ast.iter_child_nodes(node)))
        return lazy and callee(self.parent[node]) not in _EXHAUST

    def shows_order(self, node: ast.AST) -> bool:
        return not all(map(self._ignores_order, self._final_uses(node)))

    def _final_uses(self, start: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that consume a set, following it through variables and derived values."""
        values, seen = [start], set()
        for value in values:
            match parent := self.parent[value]:
                case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                    values += self.reads[name] if name not in seen else ()
                    seen.add(name)
                case ast.BinOp():
                    values.append(parent)
                case ast.Attribute(_, method) if method in _SET_MAKERS:
                    values.append(self.parent[parent])
                case ast.Call() if callee(parent) in _SET_MAKERS:
                    values.append(parent)
                case ast.Call() if callee(parent) in ("list", "tuple"):
                    outer = self.parent[parent]
                    yield outer if isinstance(outer, ast.Call) else parent
                case _:
                    yield parent

    def _ignores_order(self, use: ast.AST) -> bool:
        match use:
            case ast.Compare() | ast.If() | ast.While() | ast.UnaryOp():
                return True
            case ast.Attribute(_, method):
                return method != "pop"
            case ast.Call(keywords=keywords) if any(word.arg == "key" for word in keywords):
                return False  # Ties fall in the set's order.
        return callee(use) in {*_IGNORE_ORDER, "issubset", "issuperset", "isdisjoint"}


def _is_iterator(node: ast.AST) -> bool:
    return isinstance(node, ast.GeneratorExp) or callee(node) in _ITERATORS


def _is_set(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(left, _, right):
            return not {callee(left), callee(right)}.isdisjoint({"keys", "items"})
    return isinstance(node, ast.Set | ast.SetComp) or callee(node) in _SETS


def _compares_identity(node: ast.AST) -> bool:
    match node:
        case ast.Compare(_, [ast.Is() | ast.IsNot()], [ast.Constant(None | True | False)]):
            return False
        case ast.Compare(left, operators) if callee(left) != "type":
            return any(isinstance(operator, ast.Is | ast.IsNot) for operator in operators)
    return False


def _hides_gaps(caught: ast.expr | None) -> bool:
    kinds = caught.elts if isinstance(caught, ast.Tuple) else [caught]
    return not all(isinstance(kind, ast.Name) and kind.id in _ORDINARY_ERRORS for kind in kinds)
