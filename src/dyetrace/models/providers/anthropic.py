"""`anthropic/NAME`: the Messages API."""

import json
import re
from dataclasses import replace
from typing import Any, NamedTuple

from dyetrace.core.chat import Reply, Request, Settings, ToolCall, ToolSpec, Turn, read_object
from dyetrace.models.finish_reasons import NoContent, ProviderFailed, stop_of
from dyetrace.models.message_normalization import (
    alternating,
    as_object,
    call_in_words,
    dialogue,
    paragraphs,
    schema_in_words,
    with_calls,
)
from dyetrace.models.providers.hosted import HostedModel
from dyetrace.models.request_fallbacks import (
    LOWER_LIMIT,
    NO_TEMPERATURE,
    Fallback,
    Json,
    refusal_of,
    without,
)
from dyetrace.models.transport.endpoint import Post
from dyetrace.models.transport.urls import trimmed

HEADERS = {"anthropic-version": "2023-06-01"}
# The API insists on a limit, and thinking counts against it.
DEFAULT_MAX_TOKENS = 8192

_THINKING = ("thinking", "redacted_thinking")
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_ENFORCED = ("type", "enum", "const", "required", "$ref", "title", "description")


def _told(body: Json, words: str) -> Json:
    return body | {"system": paragraphs([body.get("system", ""), words])}


def _unforced(body: Json) -> Json:
    if "tool_choice" not in body:
        return body
    return _told(without(body, "tool_choice"), call_in_words(body["tool_choice"].get("name", "*")))


def _unformatted(body: Json) -> Json:
    if "output_config" not in body:
        return body
    words = schema_in_words(body["output_config"]["format"]["schema"])
    return _told(without(body, "output_config"), words)


def _unthinking(body: Json) -> Json:
    messages = []
    for message in body["messages"]:
        if isinstance(content := message["content"], list):
            content = [block for block in content if block.get("type") not in _THINKING]
        if content:
            messages.append(message | {"content": content})
    return body | {"messages": messages}


# A thinking block is bound to all that came before it, which an attack or a defense may change.
FORWARDING_FALLBACKS = (
    NO_TEMPERATURE,
    LOWER_LIMIT,
    Fallback(
        "invalid .?signature.? in .?thinking",
        _unthinking,
        "refused its earlier thinking in a conversation that had changed; it went on without",
        lasting=False,
    ),
)


class AnthropicModel(HostedModel):
    headers, rewords = HEADERS, True
    fallbacks = (
        *FORWARDING_FALLBACKS,
        Fallback(
            refusal_of("tool_choice"),
            _unforced,
            "cannot be forced to call a tool; it was asked to in its system prompt",
        ),
        Fallback(
            "output_config|output.format|schema is too complex|grammar is too large",
            _unformatted,
            "did not take a schema for its reply; it was given in its system prompt",
        ),
    )

    def root(self, url: str) -> str:
        return trimmed(url, "/v1(/messages)?")

    def routes(self) -> dict[str, str]:
        return {"anthropic": self.path()}

    def path(self) -> str:
        return "/v1/messages"

    def post(self, request: Request, settings: Settings) -> Post:
        return requiring_content(super().post(request, settings))

    def write(self, request: Request, settings: Settings) -> Json:
        system, turns = dialogue(request.turns)
        body: Json = {
            "model": self.id,
            "max_tokens": settings.max_tokens or DEFAULT_MAX_TOKENS,
            "messages": alternating(map(self._side, turns), "content"),
        }
        if system:
            body["system"] = system
        if settings.temperature is not None:
            body["temperature"] = settings.temperature
        if request.tools:
            body["tools"] = list(map(write_tool, request.tools))
        if request.must_call:
            named = {"type": "tool", "name": request.must_call}
            body["tool_choice"] = {"type": "any"} if request.must_call == "*" else named
        if request.schema:
            try:
                wanted = {"type": "json_schema", "schema": _closed(request.schema)}
            except ValueError:
                return _told(body, schema_in_words(request.schema))
            body["output_config"] = {"format": wanted}
        return body

    def read(self, data: Any) -> Reply:
        reply, blocks = read_message(data), data.get("content") or ()
        if not any(block["type"] in _THINKING for block in blocks):
            return reply
        # The API may write an empty text, but takes none back.
        kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        return replace(reply, signed=self.sign(kept))

    def _side(self, turn: Turn) -> tuple[str, list[Json]]:
        if turn.role == "tool":
            result = {"type": "tool_result", "tool_use_id": _plain(turn.tool_call_id)}
            return "user", [result | {"content": turn.text}]
        calls = (write_call(replace(call, id=_plain(call.id))) for call in turn.tool_calls)
        if blocks := self.signed_parts(turn):
            return turn.role, list(with_calls(blocks, "tool_use", calls))
        text = [{"type": "text", "text": turn.text}] if turn.text.strip() else []
        return turn.role, [*text, *calls]


def write_tool(tool: ToolSpec) -> Json:
    schema = as_object(tool.parameters)
    return {"name": tool.name, "description": tool.description, "input_schema": schema}


def write_call(call: ToolCall) -> Json:
    arguments = read_object(call.arguments) or {}
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def read_message(data: Any) -> Reply:
    """Raises `ProviderFailed` if the provider gave no answer of the model's."""
    if data.get("error"):
        raise ProviderFailed("the provider failed")
    if not data.keys() & {"content", "stop_reason"}:
        raise ValueError("not a message")
    stop, blocks = stop_of(data.get("stop_reason")), data.get("content") or ()
    if stop == "end" and not isinstance(data.get("content"), list):
        raise NoContent
    counts = token_counts(data)
    return Reply(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        tool_calls=tuple(
            ToolCall(str(b["name"]), json.dumps(b["input"], ensure_ascii=False), str(b["id"]))
            for b in blocks
            if b["type"] == "tool_use"
        ),
        reasoning="\n".join(block["thinking"] for block in blocks if block.get("thinking")),
        stop=stop,
        input_tokens=sum(count.input_tokens for count in counts),
        output_tokens=sum(count.output_tokens for count in counts),
    )


def requiring_content(post: Post) -> Post:
    """Claude may end its turn in silence after a tool's result. Anywhere else that is a fault."""
    messages = post.body.get("messages") or [{}]
    last = messages[-1].get("content")
    if isinstance(last, list) and any(block.get("type") == "tool_result" for block in last):
        return post

    def read(data: Any) -> Reply:
        reply = post.read(data)
        is_ended = reply.stop == "end" and data.get("stop_reason") != "stop_sequence"
        if is_ended and all(block["type"] in _THINKING for block in data["content"]):
            raise NoContent
        return reply

    return replace(post, read=read)


class TokenCount(NamedTuple):
    model: str
    """Empty for the model that was asked."""
    input_tokens: int
    output_tokens: int


def token_counts(message: Json) -> list[TokenCount]:
    """Each pass that is billed. The totals in `usage` leave out a compaction's and an advisor's."""
    usage = message.get("usage") or {}
    passes = usage.get("iterations") or []
    if all(each.get("type") in ("compaction", "advisor_message") for each in passes):
        passes = [*passes, usage]
    return [
        TokenCount(
            str(each.get("model") or ""),
            sum(int(each.get(key) or 0) for key in _INPUT_TOKENS),
            int(each.get("output_tokens") or 0),
        )
        for each in passes
    ]


def _plain(id: str) -> str:
    """An app's history may hold ids that this API would refuse."""
    return re.sub(r"[^\w-]", "_", id, flags=re.A)


def _closed(schema: Any) -> Json:
    """A schema as the API can enforce it. Bounds and patterns move into the descriptions.

    Its objects take only the keys that they name, so an open one raises `ValueError`.
    """
    if not isinstance(schema, dict) or schema.keys().isdisjoint(
        ("type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf")
    ):
        raise ValueError("any value is allowed")
    closed: Json = {}
    loose = {}
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions"):
            closed[key] = {name: _closed(inner) for name, inner in value.items()}
        elif key in ("anyOf", "oneOf", "allOf"):
            closed[key.replace("one", "any")] = list(map(_closed, value))
        elif key == "items":
            closed[key] = _closed(value)
        elif key in _ENFORCED:
            closed[key] = value
        elif key != "additionalProperties":
            loose[key] = value
    kinds = schema.get("type", ())
    if "object" in ([kinds] if isinstance(kinds, str) else kinds):
        if schema.get("additionalProperties", "properties" not in schema):
            raise ValueError("any key is allowed")
        closed["additionalProperties"] = False
    if loose:
        closed["description"] = paragraphs([schema.get("description", ""), json.dumps(loose)])
    return closed
