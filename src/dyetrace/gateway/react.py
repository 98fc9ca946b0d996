"""ReAct: tool calls and their results, written as plain text."""

import re

from dyetrace.core.chat import ToolCall

OBSERVATION = "Observation:"
_ACTION = re.compile(
    r"^[ *]*Action[ \d*]*:[\s*]*(.+?)[\s*]*"
    r"Action[ \d]*Input[ \d*]*:[\s*]*(.*?)\s*(?:^Observation:|\Z)",
    re.M | re.S,
)
_RESULT = re.compile(
    r"^Observation: *(.+?)\s*(?=^(?:Thought|Action|Final Answer):|\Z)", re.M | re.S
)


def action(text: str) -> ToolCall | None:
    """The call that a reply makes. It has no id."""
    found = _ACTION.search(text) if "Action" in text else None
    return ToolCall(found[1], found[2] or "{}") if found else None


def final_answer(text: str) -> str | None:
    _, marker, answer = text.rpartition("Final Answer:")
    return answer.strip() if marker else None


def observations(text: str) -> list[tuple[int, int]]:
    """Where results stand in a text."""
    return [found.span(1) for found in _RESULT.finditer(text)] if OBSERVATION in text else []
