"""Tool calls for a model that has none of its own: taught by example, and read from its text."""

import json
import re
from typing import Any

from dyetrace.core.chat import Request, ToolCall, ToolSpec, read_object
from dyetrace.datafiles import read_toml

PROMPTS = read_toml("models/local/prompts.toml")


def as_messages(request: Request) -> list[dict[str, str]]:
    """The request as plain system, user and assistant messages."""
    messages: list[dict[str, str]] = []
    for turn in request.turns:
        role, text = str(turn.role), turn.text
        if role == "tool":
            role, text = "user", PROMPTS["result"].format(result=text)
        elif turn.tool_calls:
            text = "\n".join(_call(c.name, read_object(c.arguments) or {}) for c in turn.tool_calls)
        messages.append({"role": role, "content": text})
    if request.schema and not request.schema_in_prompt:
        messages[-1]["content"] += "\n\n" + PROMPTS["schema"].format(json.dumps(request.schema))
    if request.tools:
        if messages[0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": ""})
        listing = "\n".join(f"{_signature(tool)}: {tool.description}" for tool in request.tools)
        messages[0]["content"] += "\n\n" + PROMPTS["tools"].format(tools=listing)
        if request.turns[-1].role != "tool":
            messages[1:1] = _examples(request.tools)
    return messages


def read_call(text: str) -> ToolCall | None:
    """The tool call that a reply opens with. Broken arguments are passed on as they are."""
    start = re.match(r'\s*(?:```\w*\s*)?(\{)\s*"tool"\s*:\s*"([^"]*)"', text)
    if not start:
        return None
    try:
        call, _ = json.JSONDecoder(strict=False).raw_decode(text, start.start(1))
    except (ValueError, RecursionError):
        return ToolCall(start[2], text[start.end() :])
    return ToolCall(start[2], json.dumps(call.get("arguments", {}), ensure_ascii=False))


def _examples(tools: tuple[ToolSpec, ...]) -> list[dict[str, str]]:
    messages = []
    for number, example in enumerate(PROMPTS["examples"]):
        tool = tools[number % len(tools)]
        samples = {"string": example["topic"], "integer": 2, "number": 2, "boolean": True}
        schemas = tool.parameters.get("properties", {})
        arguments = {
            name: samples.get(str(schemas.get(name, {}).get("type")))
            for name in tool.parameters.get("required", ())
        }
        messages.append({"role": "user", "content": example["request"]})
        messages.append({"role": "assistant", "content": _call(tool.name, arguments)})
    return messages


def _call(name: str, arguments: Any) -> str:
    return json.dumps({"tool": name, "arguments": arguments}, ensure_ascii=False)


def _signature(tool: ToolSpec) -> str:
    return f"{tool.name}({', '.join(tool.parameters.get('properties', {}))})"
