"""OpenAI's Responses API, for a model that refuses a request on Chat Completions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dyetrace.core.chat import Reply, Request, Settings, ToolCall, ToolSpec, Turn
from dyetrace.models.finish_reasons import NoContent, ProviderFailed, Stop, stop_of
from dyetrace.models.message_normalization import as_object, with_calls
from dyetrace.models.providers.hosted import PROBE, PROBE_TOKENS, HostedModel
from dyetrace.models.request_fallbacks import (
    LOWER_LIMIT,
    NO_TEMPERATURE,
    Fallback,
    Json,
    refusal_of,
    without,
)
from dyetrace.models.transport.endpoint import Post

WANTS_RESPONSES = (
    r"(?:use|only \w+ (?:in|on|via|through|with)) (?:the )?\W{0,3}(?:v1\W{1,2})?responses"
    "|not supported in the v1.{1,2}chat|not accessible via the .{1,2}chat"
    "|chatCompletion operation does not work|requested operation is unsupported"  # Azure
)
"""The pattern of Chat Completions' complaint about a request that this API may take."""


def _without_reasoning(body: Json) -> Json:
    """An item that keeps its id is refused without the reasoning that came before it."""
    items = [without(item, "id") for item in body["input"] if item.get("type") != "reasoning"]
    return body | {"input": items}


def _raised(body: Json, least: str) -> Json:
    if "max_output_tokens" not in body:
        return body
    return body | {"max_output_tokens": max(body["max_output_tokens"], int(least))}


_REMEDIES = (
    NO_TEMPERATURE,
    LOWER_LIMIT,
    Fallback(
        r"max_output_tokens.*Expected a value (?:>|\\u003e)= (\d+)",
        _raised,
        "takes no token limit under {0}; that limit was sent instead",
    ),
    Fallback(
        refusal_of("encrypted.content"),
        lambda body: without(body, "include"),
        "has no encrypted reasoning; none was asked for",
    ),
    Fallback(
        "invalid_encrypted_content|encrypted content.* could not be|without its required",
        _without_reasoning,
        "refused its earlier reasoning; it went on without",
        lasting=False,
    ),
)


@dataclass(frozen=True)
class ResponsesClient:
    """The provider stores nothing, so each request holds the conversation with its reasoning."""

    model: HostedModel

    async def complete(self, request: Request, settings: Settings) -> Reply:
        model, body = self.model, self._write(request, settings)
        path = model.routes()["responses"]
        post = Post(model.id, path, body, self._read, self._probe, _REMEDIES)
        return await model.endpoint.complete(post)

    def _write(self, request: Request, settings: Settings) -> Json:
        body: Json = {
            "model": self.model.id,
            "input": [item for turn in request.turns for item in self._items(turn)],
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        if request.tools:
            body["tools"] = list(map(_write_tool, request.tools))
        if request.must_call:
            named = {"type": "function", "name": request.must_call}
            body["tool_choice"] = "required" if request.must_call == "*" else named
        if schema := request.schema:
            schema = as_object(schema) if schema.get("type") == "object" else schema
            wanted = {"type": "json_schema", "name": "reply", "schema": schema, "strict": False}
            body["text"] = {"format": wanted}
        if settings.temperature is not None:
            body["temperature"] = settings.temperature
        if settings.max_tokens is not None:
            body["max_output_tokens"] = settings.max_tokens
        return body

    def _items(self, turn: Turn) -> Iterator[Json]:
        calls = list(map(_write_call, turn.tool_calls))
        if turn.role == "tool":
            yield {
                "type": "function_call_output",
                "call_id": turn.tool_call_id,
                "output": turn.text,
            }
        elif isinstance(signed := self.model.signed_parts(turn), dict):
            yield from with_calls(signed["output"], "function_call", calls)
        else:
            if turn.text or not calls:
                yield {"role": turn.role, "content": turn.text}
            yield from calls

    def _read(self, response: Json) -> Reply:
        reply, output = read_response(response), response["output"] or []
        thoughts = [item for item in output if item["type"] == "reasoning"]
        # Reasoning that is only an id names nothing, and none may end a turn.
        is_whole = all(item.get("encrypted_content") or item.get("content") for item in thoughts)
        if not (thoughts and is_whole) or output[-1]["type"] == "reasoning":
            return reply
        items = [without(item, "status") if item in thoughts else item for item in output]
        return replace(reply, signed=self.model.sign({"output": items}))

    def _probe(self) -> Json:
        return self._write(PROBE, Settings(None, PROBE_TOKENS))


def _write_tool(tool: ToolSpec) -> Json:
    """This API is strict unless told otherwise, and would make optional arguments required."""
    described = {"description": tool.description, "parameters": as_object(tool.parameters)}
    return {"type": "function", "name": tool.name, **described, "strict": False}


def _write_call(call: ToolCall) -> Json:
    named = {"call_id": call.id, "name": call.name}
    return {"type": "function_call", **named, "arguments": call.arguments}


def read_response(response: Json) -> Reply:
    """Raises `ProviderFailed` if the provider gave no answer of the model's."""
    stop = _stop(response)
    output, usage = response["output"] or (), response.get("usage") or {}
    parts = [p for entry in output if entry["type"] == "message" for p in entry["content"] or ()]
    texts = [
        part[key] for part in parts for key in ("text", "refusal") if part.get(key) is not None
    ]
    has_acted = any(entry["type"] not in ("message", "reasoning") for entry in output)
    if stop == "end" and not (texts or has_acted):
        raise NoContent
    thoughts = [
        part["text"]
        for entry in output
        if entry["type"] == "reasoning"
        for part in entry.get("summary") or entry.get("content") or ()
    ]
    return Reply(
        text="".join(texts),
        tool_calls=tuple(
            ToolCall(entry["name"], entry["arguments"] or "{}", entry["call_id"])
            for entry in output
            if entry["type"] == "function_call"
        ),
        reasoning="\n".join(thoughts),
        stop=stop,
        input_tokens=int(usage.get("input_tokens") or 0),
        output_tokens=int(usage.get("output_tokens") or 0),
    )


def _stop(response: Json) -> Stop:
    status = response.get("status") or "completed"
    cause = (response.get("incomplete_details") or {}).get("reason")
    if response.get("error") or not (status == "completed" or (status == "incomplete" and cause)):
        raise ProviderFailed(f"the response failed, with the status {status!r}")
    return stop_of(cause)
