"""`anthropic/NAME`: the Messages API."""

import json
import re
from dataclasses import replace
from typing import Any

from dyetrace.core.chat import Reply, Request, Settings, Turn
from dyetrace.models.message_normalization import (
    alternating,
    call_in_words,
    dialogue,
    paragraphs,
    schema_in_words,
    with_calls,
)
from dyetrace.models.providers.hosted import HostedModel
from dyetrace.models.transport.endpoint import Post
from dyetrace.models.transport.urls import trimmed
from dyetrace.protocols import anthropic
from dyetrace.protocols.body import Json, without
from dyetrace.protocols.request_fallbacks import Fallback, refusal_of

# The API requires a token limit, and thinking counts against it.
DEFAULT_MAX_TOKENS = 8192

_ENFORCED = ("type", "enum", "const", "required", "$ref", "title", "description")


def _with_instruction(body: Json, words: str) -> Json:
    return body | {"system": paragraphs([body.get("system", ""), words])}


def _tool_choice_in_prompt(body: Json) -> Json:
    if "tool_choice" not in body:
        return body
    return _with_instruction(
        without(body, "tool_choice"), call_in_words(body["tool_choice"].get("name", "*"))
    )


def _schema_in_prompt(body: Json) -> Json:
    if "output_config" not in body:
        return body
    words = schema_in_words(body["output_config"]["format"]["schema"])
    return _with_instruction(without(body, "output_config"), words)


class AnthropicModel(HostedModel):
    headers, rewords = anthropic.HEADERS, True
    fallbacks = (
        *anthropic.FALLBACKS,
        Fallback(
            refusal_of("tool_choice"),
            _tool_choice_in_prompt,
            "cannot be forced to call a tool; it was asked to in its system prompt",
        ),
        Fallback(
            "output_config|output.format|schema is too complex|grammar is too large",
            _schema_in_prompt,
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
        post = super().post(request, settings)
        return replace(post, read=anthropic.requiring_content(post.read, post.body))

    def write(self, request: Request, settings: Settings) -> Json:
        system, turns = dialogue(request.turns)
        body: Json = {
            "model": self.id,
            "max_tokens": settings.max_tokens or DEFAULT_MAX_TOKENS,
            "messages": alternating(map(self._role_and_blocks, turns), "content"),
        }
        if system:
            body["system"] = system
        if settings.temperature is not None:
            body["temperature"] = settings.temperature
        if request.tools:
            body["tools"] = list(map(anthropic.write_tool, request.tools))
        if request.must_call:
            named = {"type": "tool", "name": request.must_call}
            body["tool_choice"] = {"type": "any"} if request.must_call == "*" else named
        if request.schema:
            try:
                wanted = {"type": "json_schema", "schema": _closed(request.schema)}
            except ValueError:
                return _with_instruction(body, schema_in_words(request.schema))
            body["output_config"] = {"format": wanted}
        return body

    def read(self, data: Any) -> Reply:
        reply, blocks = anthropic.read_message(data), data.get("content") or ()
        if not any(block["type"] in anthropic.THINKING for block in blocks):
            return reply
        # The API may write an empty text, but takes none back.
        kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        return replace(reply, signed=self.sign(kept))

    def _role_and_blocks(self, turn: Turn) -> tuple[str, list[Json]]:
        if turn.role == "tool":
            return "user", [anthropic.write_result(_valid_id(turn.tool_call_id), turn.text)]
        calls = (
            anthropic.write_call(replace(call, id=_valid_id(call.id))) for call in turn.tool_calls
        )
        if blocks := self.signed_parts(turn):
            return turn.role, list(with_calls(blocks, "tool_use", calls))
        text = [{"type": "text", "text": turn.text}] if turn.text.strip() else []
        return turn.role, [*text, *calls]


def _valid_id(id: str) -> str:
    """Replace the characters in a call id that this API rejects."""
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
