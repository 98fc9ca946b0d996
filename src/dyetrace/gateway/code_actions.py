"""Code agents, whose prompt lists their tools as Python functions, and whose replies call them.

The app runs a reply's code whole, so these calls can be read but never withheld.
"""

import ast
import json
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from dyetrace.core.chat import ToolCall

_FUNCTION = re.compile(r'^def (\w+)\(.*:\n\s+"""\s*((?s:.*?))\s*(?=^\s*Args:|""")', re.M)
_BLOCK = re.compile(r"(?:```(?:py\w*|tool_code)[ \t]*\n|<code>)(.*?)(?=```|</code>|\Z)", re.S)
_UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)
_ENDS_THE_WORK = "final_answer"


@dataclass(frozen=True)
class Function:
    """A tool in a prompt, and where its description stands there."""

    name: str
    start: int
    end: int


def functions(profile: str) -> list[Function]:
    """A prompt may show functions for other reasons. A code agent's also has one to answer with."""
    found = [Function(each[1], *each.span(2)) for each in _FUNCTION.finditer(profile)]
    tools = [each for each in found if each.name != _ENDS_THE_WORK]
    return tools if len(tools) < len(found) else []


def calls(reply: str, tools: Collection[str]) -> list[ToolCall]:
    return [
        ToolCall(node.func.id, json.dumps({"code": ast.unparse(node)}))
        for node in _nodes(reply)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in tools
    ]


def literals(reply: str) -> list[str]:
    """The strings in a reply's code: its words to a peer, or its answer."""
    constants = (node.value for node in _nodes(reply) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def _nodes(reply: str) -> Iterator[ast.AST]:
    for code in _BLOCK.findall(reply):
        nodes: list[ast.AST] = []
        with suppress(*_UNREADABLE), warnings.catch_warnings(action="ignore"):
            nodes += ast.walk(ast.parse(code.strip()))
        yield from nodes
