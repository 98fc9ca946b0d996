"""Finds the Python in a reply: in fences, between prose, or as a bare function body."""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator

from dyetrace.tasks.checkers.code_statements import IMPORT, has_return, is_definition
from dyetrace.tasks.sandbox.syntax import compiles, parse

_OPENING = re.compile(r"^[ \t]*(```+|~~~+) *([\w+-]*+)[^`]*$|(?<!`)(```+)(\w*) *$")
_PYTHON = re.compile(r"(py(thon)?[\d.]*)?", re.I)
_CODE_START = re.compile(r"[ \t]*((async )?def |class |import |from \S+ import |@\w|\w+ ?=)")
_MAX_CUTS = 20


def split_fences(reply: str) -> tuple[list[str], str]:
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


def without_transcript(block: str) -> str:
    block = _dedent(block)
    return block if compiles(block) else re.split(r"^>>> ", block, maxsplit=1, flags=re.M)[0]


def python_in_prose(text: str) -> Iterator[str]:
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


def stub_of(scaffold: str) -> tuple[str | None, str]:
    """The name and header of the function that the scaffold leaves unwritten."""
    match parse(scaffold).body:
        case [
            *_,
            ast.FunctionDef(name, arguments, [*start, ast.Expr(ast.Constant()) | ast.Pass()]),
        ]:
            imports = "".join(f"{ast.unparse(s)}\n" for s in start if isinstance(s, IMPORT))
            return name, f"{imports}def {name}({ast.unparse(arguments)}):"
    return None, "def _():"


def completion(header: str, texts: Iterable[str]) -> str | None:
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
