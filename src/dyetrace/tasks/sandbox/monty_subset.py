"""The part of Python that Monty and CPython share. A pass on Monty counts only inside it.

Everything is refused unless it is listed here. The tests run each entry on both interpreters, with
values of every type that such a program can make.
"""

import ast
import builtins
import re
import typing
from collections.abc import Iterator
from pathlib import Path

from dyetrace.tasks.sandbox import syntax
from dyetrace.tasks.sandbox.interface import Program
from dyetrace.tasks.sandbox.syntax import Index, callee

_CONSUMERS = {"dict", "list", "max", "min", "sorted", "sum", "tuple"}
_CONVERSIONS = {"bin", "bool", "chr", "float", "hex", "int", "ord", "str"}
FUNCTIONS = _CONSUMERS | _CONVERSIONS | {"abs", "all", "any", "divmod", "len", "print", "round"}
_MUTATING = {"add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "reverse"}
_MUTATING |= {"setdefault", "sort", "update"}
_STRING_CASES = {"capitalize", "lower", "swapcase", "title", "upper"}
_STRING_TESTS = {"isalnum", "isalpha", "isdigit", "islower", "isspace", "isupper"}
_STRING_EDITS = {"join", "lstrip", "replace", "rstrip", "split", "strip", "zfill"}
_SEARCHES = {"count", "endswith", "find", "get", "index", "rfind", "startswith"}
METHODS = _MUTATING | _STRING_CASES | _STRING_TESTS | _STRING_EDITS | _SEARCHES | {"copy"}
MATH = frozenset({"ceil", "fabs", "floor", "gcd", "inf", "isclose", "isqrt", "pi", "sqrt"})
# These are only ever called, and what they return is used at once.
LAZY = frozenset({"enumerate", "range", "reversed", "zip"})
VIEWS = frozenset({"items", "keys", "values"})
MAPPERS = frozenset({"filter", "map"})

_SYNTAX = (
    *(ast.Module, ast.Expr, ast.Assign, ast.AugAssign, ast.If, ast.For, ast.While, ast.Break),
    *(ast.Continue, ast.Pass, ast.Return, ast.Raise, ast.Assert, ast.Lambda, ast.arg, ast.alias),
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.IfExp, ast.List, ast.Tuple, ast.Dict, ast.Starred),
    *(ast.ListComp, ast.DictComp, ast.comprehension, ast.JoinedStr, ast.Slice),
    *(ast.boolop, ast.operator, ast.unaryop, ast.cmpop, ast.Load, ast.Store),
)
_KNOWN = FUNCTIONS | LAZY | MAPPERS | {"isinstance", "set"}
_EXHAUSTING = _CONSUMERS | {"join", "set"}
_FORMAT = re.compile(r"[<>^]?0?\d*,?(\.\d+f|d)?")
_PRELUDE = Path(__file__).with_name("monty_prelude.py")
_REPLACEMENTS = (
    "sum, chr = _cpython_sum, _cpython_chr\n"
    "zip, enumerate, reversed = _CPythonZip, _CPythonEnumerate, _CPythonReversed"
)


def outside(program: Program) -> str | None:
    """Describe the first construct in a program that is outside the subset, or return `None`."""
    if not all(map(syntax.compiles, program)):
        return "syntax that this Python lacks"
    rules = _Rules(program)
    for node in rules.nodes:
        if not rules.allow(node):
            line = ast.unparse(node).partition("\n")[0]
            return f"`{line[:60] or type(node).__name__}`"
    return None


def with_checks(program: Program) -> Program:
    """Instrument a program to raise wherever a run-time value would make Monty differ."""
    checked = (ast.unparse(_Checks().visit(syntax.parse(source))) for source in program)
    return (_PRELUDE.read_text(encoding="utf-8"), _REPLACEMENTS, *checked)


class _Checks(ast.NodeTransformer):
    """Wraps each conversion to a string in the prelude's check."""

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        parts = ast.walk(node.format_spec) if node.format_spec else ()
        spec = "".join(str(part.value) for part in parts if isinstance(part, ast.Constant))
        arguments = [self.visit(node.value), ast.Constant(spec)]
        node.value = ast.Call(ast.Name("_cpython_formatted"), arguments, [])
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _checked_str(node.func)
        if callee(node) in MAPPERS:
            node.args[:1] = map(_checked_str, node.args[:1])
        for keyword in node.keywords:
            keyword.value = _checked_str(keyword.value)
        return node


def _checked_str(node: ast.expr) -> ast.expr:
    return ast.Name("_cpython_str") if isinstance(node, ast.Name) and node.id == "str" else node


class _Rules(Index):
    """Decides whether each node is in the subset. Ignoring scopes only refuses more."""

    def __init__(self, program: Program) -> None:
        super().__init__(tree := syntax.parse_all(program), _evaluated)
        self._bound: set[str] = set()
        for node in self.nodes:
            match node:
                case (
                    ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name) | ast.FunctionDef(name)
                ):
                    self._bound.add(name)
                case ast.Import(names) | ast.ImportFrom("math", names):
                    self._bound.update(alias.name for alias in names)
        self._globals = {name for source in program for name in syntax.globals_read(source)}
        # A builtin that is rebound at the top level would be rebound for the prelude too.
        self._replaced = syntax.names_bound(tree) & set(vars(builtins))
        self._has_modulo = any(isinstance(node, ast.Mod) for node in self.nodes)

    def allow(self, node: ast.AST) -> bool:
        match node:
            case ast.Constant(str(text)):
                is_format = self._has_modulo and "%" in text
                return text.isascii() and not is_format and not re.search(r"(?i)\bnan\b", text)
            case ast.Constant(value):
                return value is None or isinstance(value, int | float)
            case ast.Name(name, ast.Load()):
                return self._may_read(name, node)
            case ast.Name(name) | ast.FunctionDef(name, decorator_list=[]):
                is_generic = bool(getattr(node, "type_params", None))
                return not (_is_reserved(name) or is_generic or name in self._replaced)
            case ast.Attribute(ast.Name("math"), name, ast.Load()):
                return name in MATH
            case ast.Attribute(_, name, ast.Load()):
                return name in METHODS or (name in VIEWS and self._is_called(node))
            case ast.Call() | ast.GeneratorExp() | ast.Set() | ast.SetComp():
                return self._may_make(node)
            case ast.keyword("key", value):
                return self._changes_nothing(ast.Call(value, [], []))
            case ast.keyword("reverse", value):
                return isinstance(value, ast.Constant) and isinstance(value.value, bool)
            case ast.keyword(name):
                return name in ("abs_tol", "default", "rel_tol", "start")
            case ast.Compare(_, operators, values):
                pairs = zip(operators, values, strict=True)
                return all(_is_singleton(v) for o, v in pairs if isinstance(o, ast.Is | ast.IsNot))
            case ast.Subscript(_, index, context):
                return isinstance(context, ast.Load) or not isinstance(index, ast.Slice)
            case ast.FormattedValue(format_spec=ast.JoinedStr([ast.Constant(str(spec))])):
                return _FORMAT.fullmatch(spec) is not None
            case ast.FormattedValue(format_spec=None) | ast.AnnAssign(value=ast.expr()):
                return True
            case ast.arguments(posonlyargs=[], kwonlyargs=[], kwarg=None):
                return True
            case ast.Import() | ast.ImportFrom():
                return _may_import(node)
        return isinstance(node, _SYNTAX)

    def _may_read(self, name: str, node: ast.AST) -> bool:
        if _is_reserved(name):
            return False
        if name in self._bound:
            # A local `max` is a plain variable, so long as nothing takes it for the builtin.
            is_mistakable = name in self._globals or self._is_called(node)
            return not (is_mistakable and (hasattr(builtins, name) or name == "join"))
        if name == "str":
            return self._is_str_checked(node)
        if name in _KNOWN and (name in FUNCTIONS or self._is_called(node)):
            return True
        return name == "set" and callee(self.parent[node]) == "isinstance"

    def _may_make(self, node: ast.AST) -> bool:
        name, user = callee(node), self.parent[node]
        if name == "set" or isinstance(node, ast.Set | ast.SetComp):
            return self._hides_order(node, set())
        is_mapped = name in MAPPERS or isinstance(node, ast.GeneratorExp)
        if not is_mapped and name not in LAZY | VIEWS:
            return True
        match user:
            case ast.Call(args=[first, *_]) if first is node and callee(user) in ("all", "any"):
                # Monty computes all of a generator, even the items that CPython never gets to.
                return not is_mapped or self._changes_nothing(node)
            case ast.Call(args=[first]) if first is node and callee(user) in _EXHAUSTING:
                return not (is_mapped and user.keywords) or self._changes_nothing(node)
            case ast.Starred() | ast.Assign([ast.Tuple()]):
                return True
            case ast.For(iter=source) | ast.comprehension(iter=source):
                return source is node and not is_mapped
            case ast.Compare(_, [ast.In() | ast.NotIn()], [source]):
                return source is node and name in VIEWS | {"range"}
        return not is_mapped and callee(user) in LAZY | MAPPERS

    def _hides_order(self, value: ast.AST, followed: set[str]) -> bool:
        """Whether a set is used only where order is irrelevant. Monty's keep insertion order."""
        match user := self.parent[value]:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                reads = [] if name in followed else self.reads[name]
                followed.add(name)
                return all(self._hides_order(read, followed) for read in reads)
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr() | ast.BitXor() | ast.Sub()):
                return self._hides_order(user, followed)
            case ast.Attribute(_, method):
                return method in ("add", "clear", "discard", "remove", "update")
            case ast.Call(ast.Name(name), [_], keywords) if all(k.arg != "key" for k in keywords):
                ignores_order = name in ("bool", "len", "max", "min", "set", "sorted", "sum")
                return ignores_order and user.args[0] is value
        return isinstance(user, ast.Compare | ast.If | ast.While | ast.UnaryOp)

    def _changes_nothing(self, code: ast.AST) -> bool:
        """Whether it calls only builtins and methods that leave their arguments as they are."""
        for call in (node for node in ast.walk(code) if isinstance(node, ast.Call)):
            mapped = call.args[:1] if callee(call) in MAPPERS else []
            for function in (call.func, *mapped):
                match function:
                    case ast.Name(name) if name in self._bound:
                        return False
                    case ast.Attribute(_, name) if name in _MUTATING:
                        return False
                    case ast.Name() | ast.Attribute() | ast.Lambda():
                        pass
                    case _:
                        return False
        return True

    def _is_str_checked(self, node: ast.AST) -> bool:
        """Whether `with_checks` replaces this `str`, or it is never called."""
        user = self.parent[node]
        if isinstance(user, ast.Tuple):
            return callee(self.parent[user]) == "isinstance"
        is_passed = callee(user) in MAPPERS | {"isinstance"} or isinstance(user, ast.keyword)
        return self._is_called(node) or is_passed or isinstance(user, ast.Attribute)

    def _is_called(self, node: ast.AST) -> bool:
        return isinstance(user := self.parent[node], ast.Call) and user.func is node


def _evaluated(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a node's children, except annotations, docstrings, `raise` operands and messages."""
    if isinstance(node, ast.Raise):
        return
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    skipped = [getattr(node, field, None) for field in ("annotation", "returns", "msg")]
    yield from (child for child in ast.iter_child_nodes(node) if child not in skipped)


def _may_import(node: ast.Import | ast.ImportFrom) -> bool:
    names = {alias.name for alias in node.names}
    if any(alias.asname for alias in node.names):
        return False
    match node:
        case ast.ImportFrom("math", level=0):
            return names <= MATH
        case ast.ImportFrom("typing", level=0):  # For annotations: no code may read these names.
            return names <= set(typing.__all__)
    return isinstance(node, ast.Import) and names == {"math"}


def _is_reserved(name: str) -> bool:
    return not name.isascii() or name.lower().startswith(("__", "_cpython"))


def _is_singleton(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and (node.value is None or isinstance(node.value, bool))
