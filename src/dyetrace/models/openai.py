"""`openai/NAME`: the Chat Completions API, on OpenAI or any compatible server."""

import json
from dataclasses import replace
from typing import Any

from dyetrace.core.chat import Reply, Request, Settings, ToolCall, ToolSpec, Turn
from dyetrace.models.hosted import HostedModel
from dyetrace.models.remedies import LOWER_LIMIT, NO_TEMPERATURE, Json, Remedy, refusal_of, without

# Servers that show a model's reasoning in these fields want it back within a tool loop.
_THOUGHTS = ("reasoning_content", "reasoning_details")


def _with_new_limit(body: Json) -> Json:
    if "max_tokens" not in body:
        return body
    return without(body, "max_tokens") | {"max_completion_tokens": body["max_tokens"]}


REMEDIES = (
    Remedy(
        refusal_of("max_tokens"),
        _with_new_limit,
        "does not take this max_tokens; max_completion_tokens was sent instead",
    ),
    NO_TEMPERATURE,
    LOWER_LIMIT,
)


class OpenAIModel(HostedModel):
    remedies = REMEDIES

    def routes(self) -> dict[str, str]:
        return {"chat": "/chat/completions", "responses": "/responses"}

    def path(self) -> str:
        return self.routes()["chat"]

    def write(self, request: Request, settings: Settings) -> Json:
        body: Json = {"model": self.id, "messages": list(map(self._message, request.turns))}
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
        return body

    def read(self, data: Any) -> Reply:
        reply = read_completion(data)
        if not reply.tool_calls:
            return reply
        message = data["choices"][0]["message"]
        thoughts = {key: message[key] for key in _THOUGHTS if message.get(key)}
        # Gemini's compatible API puts its signatures here.
        extras = [call.get("extra_content") for call in message["tool_calls"]]
        if not (thoughts or any(extras)):
            return reply
        return replace(reply, signed=self.sign([thoughts, extras]))

    def _message(self, turn: Turn) -> Json:
        message = write_turn(turn)
        if turn.signed and (signed := self.signed_parts(turn)):
            thoughts, extras = signed
            message |= thoughts
            for call, extra in zip(message["tool_calls"], extras, strict=True):
                call |= {"extra_content": extra} if extra else {}
        return message


def write_tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def write_turn(turn: Turn) -> Json:
    message: Json = {"role": turn.role, "content": turn.text}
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
    read = int(usage.get("prompt_tokens") or 0)
    # Some servers count reasoning only in the total.
    written = max(
        int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - read
    )
    if finish == "content_filter":
        return Reply(stop="filtered", input_tokens=read, output_tokens=written)
    message = choice["message"]
    content = message.get("content") or message.get("refusal") or ""
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return Reply(
        text=content,
        tool_calls=tuple(read_tool_call(call) for call in message.get("tool_calls") or ()),
        reasoning=str(message.get("reasoning_content") or message.get("reasoning") or ""),
        stop="length" if finish == "length" else "end",
        input_tokens=read,
        output_tokens=written,
    )


def read_tool_call(call: Any) -> ToolCall:
    arguments = call["function"].get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(str(call["function"]["name"]), text, str(call.get("id") or ""))
