"""`google/NAME`: the Gemini API's generateContent."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from dyetrace.core.chat import Reply, Request, Settings, Turn, read_object
from dyetrace.models.message_normalization import alternating, dialogue, schema_in_words
from dyetrace.models.providers.hosted import HostedModel
from dyetrace.models.transport.urls import trimmed
from dyetrace.protocols.body import Json, sampling, without
from dyetrace.protocols.gemini import (
    NO_SIGNATURES,
    UNSIGNED,
    read_response,
    signed_parts,
    write_tool,
)
from dyetrace.protocols.request_fallbacks import NO_TEMPERATURE, Fallback, refusal_of


def _without_settings(body: Json, *keys: str) -> Json:
    return body | {"generationConfig": without(body["generationConfig"], *keys)}


def _schema_in_prompt(body: Json) -> Json:
    if not (schema := body["generationConfig"].get("responseJsonSchema")):
        return body
    parts = [*body.get("systemInstruction", {}).get("parts", ()), {"text": schema_in_words(schema)}]
    body = _without_settings(body, "responseJsonSchema", "responseMimeType")
    return body | {"systemInstruction": {"parts": parts}}


def _system_in_first_turn(body: Json) -> Json:
    if "systemInstruction" not in body:
        return body
    first, *rest = body["contents"]
    first = first | {"parts": body["systemInstruction"]["parts"] + first["parts"]}
    return without(body, "systemInstruction") | {"contents": [first, *rest]}


class GoogleModel(HostedModel):
    rewords = True
    fallbacks = (
        Fallback(
            refusal_of("thinking|include_?thoughts"),
            lambda body: _without_settings(body, "thinkingConfig"),
            "shows no thinking; none was asked for",
        ),
        replace(NO_TEMPERATURE, change=lambda body: _without_settings(body, "temperature")),
        Fallback(
            "function calling.* with a response mime type",
            lambda body: _schema_in_prompt(body) if "tools" in body else body,
            "takes no schema beside tools; it was given in its system prompt",
        ),
        Fallback(
            refusal_of("JSON mode"),
            _schema_in_prompt,
            "takes no schema for its reply; it was given in its system prompt",
        ),
        Fallback(
            refusal_of("(?:developer|system) instruction"),
            _system_in_first_turn,
            "takes no system prompt; it was put before the first message",
        ),
        NO_SIGNATURES,
    )

    def root(self, url: str) -> str:
        return trimmed(url, r"/v1(alpha|beta)?")

    def routes(self) -> dict[str, str]:
        return {"gemini": self.path()}

    def path(self) -> str:
        version = os.environ.get("GOOGLE_GENAI_API_VERSION") or "v1beta"
        model = self.id if self.id.startswith(("models/", "tunedModels/")) else f"models/{self.id}"
        return f"/{version}/{quote(model)}:generateContent"

    def write(self, request: Request, settings: Settings) -> Json:
        system, turns = dialogue(request.turns)
        config: Json = {"thinkingConfig": {"includeThoughts": True}}
        contents = alternating(self._roles_and_parts(turns), "parts")
        body: Json = {"contents": contents, "generationConfig": config}
        if system:
            body["systemInstruction"] = {"parts": [{"text": system}]}
        config |= sampling(settings, "maxOutputTokens")
        if request.schema:
            config |= {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
        if request.tools:
            body["tools"] = [{"functionDeclarations": list(map(write_tool, request.tools))}]
        if request.must_call:
            only = {} if request.must_call == "*" else {"allowedFunctionNames": [request.must_call]}
            body["toolConfig"] = {"functionCallingConfig": {"mode": "ANY", **only}}
        return body

    def read(self, data: Any) -> Reply:
        reply, parts = read_response(data), signed_parts(data)
        return replace(reply, signed=self.sign(parts)) if parts else reply

    def _roles_and_parts(self, turns: Sequence[Turn]) -> Iterator[tuple[str, list[Json]]]:
        # A result names its call as the model did: by name, and by id only if it gave one.
        called: dict[str, Json] = {}
        for turn in turns:
            if turn.role == "tool" and turn.tool_call_id in called:
                result = called[turn.tool_call_id] | {"response": {"output": turn.text}}
                yield "user", [{"functionResponse": result}]
            elif turn.role == "assistant":
                parts = self.signed_parts(turn)
                if not parts or len(_calls_in(parts)) != len(turn.tool_calls):
                    parts = _write_parts(turn)
                for ours, its in zip(turn.tool_calls, _calls_in(parts), strict=True):
                    its["name"] = ours.name  # One that the API would refuse has been replaced.
                    if arguments := read_object(ours.arguments):
                        its["args"] = arguments
                    called[ours.id] = {key: its[key] for key in ("id", "name") if key in its}
                yield "model", parts
            else:
                yield "user", [{"text": turn.text}]


def _calls_in(parts: list[Json]) -> list[Json]:
    return [part["functionCall"] for part in parts if "functionCall" in part]


def _write_parts(turn: Turn) -> list[Json]:
    calls: list[Json] = [
        {"functionCall": {"name": call.name, "args": read_object(call.arguments) or {}}}
        for call in turn.tool_calls
    ]
    if calls:
        calls[0]["thoughtSignature"] = UNSIGNED
    return [{"text": turn.text}, *calls] if turn.text.strip() else calls
