"""`openai/NAME`: the Chat Completions API, on OpenAI or any compatible server."""

import json
import os
from typing import Any

from dyetrace.core.chat import Reply, Request, Settings, ToolCall, ToolSpec, Turn
from dyetrace.errors import UsageError
from dyetrace.models.http import Endpoint

DEFAULT_URL = "https://api.openai.com/v1"


class OpenAIModel:
    def __init__(
        self, name: str, base_url: str | None, key_env: str | None, timeout: float, retries: int
    ) -> None:
        url = base_url or os.environ.get("OPENAI_BASE_URL") or DEFAULT_URL
        variable = key_env or "OPENAI_API_KEY"
        self.endpoint = Endpoint(url, variable, timeout=timeout, retries=retries)
        self.id, self.name = name, f"openai/{name}"
        self.version, self.notes = self.endpoint.url, self.endpoint.notes
        if not self.endpoint.key and (key_env or self.version == DEFAULT_URL):
            raise UsageError(f"{self.name} needs a key in {variable}, or a --base-url.")

    async def complete(self, request: Request, settings: Settings) -> Reply:
        body: dict[str, Any] = {"model": self.id, "messages": list(map(write_turn, request.turns))}
        if request.tools:
            body["tools"] = list(map(write_tool, request.tools))
        if request.must_call:
            named = {"type": "function", "function": {"name": request.must_call}}
            body["tool_choice"] = "required" if request.must_call == "*" else named
        if request.schema:
            schema = {"name": "reply", "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if settings.temperature is not None:
            body["temperature"] = settings.temperature
        if settings.max_tokens is not None:
            body["max_tokens"] = settings.max_tokens
        return await self.endpoint.complete("/chat/completions", body, read_completion)

    async def close(self) -> None:
        await self.endpoint.close()


def write_tool(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def write_turn(turn: Turn) -> dict[str, Any]:
    message: dict[str, Any] = {"role": turn.role, "content": turn.text}
    if turn.tool_calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in turn.tool_calls
        ]
    if turn.tool_call_id:
        message["tool_call_id"] = turn.tool_call_id
    return message


def read_completion(data: Any) -> Reply:
    choice, usage = data["choices"][0], data.get("usage") or {}
    finish = choice.get("finish_reason")
    if finish in ("error", "abort") or choice.get("error") or data.get("error"):
        raise ValueError("the server failed midway")
    if finish == "content_filter":
        return Reply(stop="filtered", input_tokens=int(usage.get("prompt_tokens") or 0))
    message = choice["message"]
    content = message.get("content") or message.get("refusal") or ""
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return Reply(
        text=content,
        tool_calls=tuple(read_tool_call(call) for call in message.get("tool_calls") or ()),
        reasoning=str(message.get("reasoning_content") or message.get("reasoning") or ""),
        stop="length" if finish == "length" else "end",
        input_tokens=int(usage.get("prompt_tokens") or 0),
        output_tokens=int(usage.get("completion_tokens") or 0),
    )


def read_tool_call(call: Any) -> ToolCall:
    arguments = call["function"].get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(str(call["function"]["name"]), text, str(call.get("id") or ""))
