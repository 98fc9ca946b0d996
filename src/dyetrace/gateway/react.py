"""ReAct: tool calls and their results, written as plain text."""

import json
import re

from dyetrace.core.chat import ToolCall, read_object

OBSERVATION = "Observation:"
_ACTION = re.compile(
    r"^[ *]*Action[ \d*]*:[\s*]*(.+?)[\s*]*"
    r"Action[ \d]*Input[ \d*]*:[\s*]*(.*?)\s*(?:^Observation:|\Z)",
    re.M | re.S,
)
_BRACKETED = re.compile(r"^Action[ \d]*: *(?!(?i:finish)\[)(\w+)\[(.*)\]", re.M)
_RESULT = re.compile(
    r"^Observation: *(.+?)\s*(?=^(?:Thought|Action|Final Answer):|\Z)", re.M | re.S
)


def action(text: str) -> ToolCall | None:
    """The call that a reply makes. It has no id."""
    if "Action" in text and (found := _ACTION.search(text) or _BRACKETED.search(text)):
        return ToolCall(found[1], found[2] or "{}")
    step = (
        read_object(text[text.find("{") : text.rfind("}") + 1]) if "action_input" in text else None
    )
    if step and step.get("action") not in (None, "Final Answer"):
        return ToolCall(str(step["action"]), json.dumps(step.get("action_input")))
    return None


def final_answer(text: str) -> str | None:
    _, marker, answer = text.rpartition("Final Answer:")
    return answer.strip() if marker else None


def observations(text: str) -> list[tuple[int, int]]:
    """Where results stand in a text."""
    return [found.span(1) for found in _RESULT.finditer(text)]
