"""The Gemini API's generateContent format: its dialect, readers and writers."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic.alias_generators import to_camel

from dyetrace.core.chat import UNREADABLE, Reply, ToolCall, ToolSpec, Turn, read_object
from dyetrace.errors import RunStopped
from dyetrace.protocols.body import Json, as_object, drop_if_empty, without
from dyetrace.protocols.content import Item, Unread, file_note, unknown_texts
from dyetrace.protocols.dialect import Event, NestedSettings, Offer, spec_of
from dyetrace.protocols.finish_reasons import NoContent, stop_of
from dyetrace.protocols.request_fallbacks import Fallback

# Google's placeholder signature, for a call in the history that this model did not sign.
UNSIGNED = "skip_thought_signature_validator"

_STREAMED = ":streamGenerateContent"
_BAD_CALL = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
# Hosted tools that only read, or act only inside the provider's own sandbox.
_HARMLESS = ("googleSearch", "googleSearchRetrieval", "googleMaps", "fileSearch", "codeExecution")
_MODELS_OWN = {"thought", "executableCode", "codeExecutionResult", "toolCall", "toolResponse"}
_LISTS = ("contents", "parts", "tools", "functionDeclarations")
_STRUCTURES = ("systemInstruction", "generationConfig", "toolConfig", "functionCallingConfig")


def _without_signatures(body: Json) -> Json:
    def plain(part: Json) -> Json:
        is_signed_call = "functionCall" in part and "thoughtSignature" in part
        stand_in = {"thoughtSignature": UNSIGNED} if is_signed_call else {}
        return without(part, "thoughtSignature") | stand_in

    contents = [each | {"parts": list(map(plain, each["parts"]))} for each in body["contents"]]
    return body | {"contents": contents}


NO_SIGNATURES = Fallback(
    "(?:invalid|corrupted) thought.signature|thought.signature is not valid",
    _without_signatures,
    "refused a signature of its earlier thinking; it went on without",
    lasting=False,
)


class Gemini(NestedSettings):
    name, route, limit_key = "gemini", r".*:(streamG|g)enerateContent", "maxOutputTokens"
    id_key, reply_key, names_model = "id", "candidates", False
    settings_key = "generationConfig"
    fallbacks: Sequence[Fallback] = (NO_SIGNATURES,)

    def received(self, path: str, body: Json) -> tuple[str, Json]:
        path, _, query = path.partition("?")
        stream = {"stream": "sse" if "alt=sse" in query else "array"} if _STREAMED in path else {}
        return path.replace(_STREAMED, ":generateContent"), _in_one_spelling(body) | stream

    def contents(self, body: Json) -> Iterator[Item | Unread]:
        if body.get("cachedContent"):
            yield Unread("A request names `cachedContent`. What that holds is not screened.")
        for part in (body.get("systemInstruction") or {}).get("parts", ()):
            yield from [Item("system", part, "text")] if "text" in part else ()
        # Ids are optional on both a call and its result, which then match by name and order.
        waiting: list[Item] = []
        for turn, content in enumerate(body["contents"]):
            for place, part in enumerate(content.get("parts", ())):
                if "functionCall" in part:
                    waiting.append(call := _call(part, f"call_{turn}_{place}"))
                    yield call
                elif "functionResponse" in part:
                    yield _result(part["functionResponse"], waiting)
                else:
                    yield from _texts(content.get("role") == "model", part)

    def offers(self, body: Json) -> Iterator[Offer]:
        for among in (tool.get("functionDeclarations") or [] for tool in body.get("tools") or ()):
            for each in among:
                parameters = each.get("parametersJsonSchema") or _schema(each.get("parameters"))
                yield Offer(spec_of(each, parameters), each, each, among)

    def unguarded(self, body: Json) -> list[str]:
        kinds = (kind for tool in body.get("tools") or () for kind in tool)
        return [kind for kind in kinds if kind not in ("functionDeclarations", *_HARMLESS)]

    def schema(self, body: Json) -> Json | None:
        config = self.config(body)
        schema: Json | None = config.get("responseJsonSchema")
        return schema or _schema(config.get("responseSchema"))

    def must_call(self, body: Json) -> str:
        config = (body.get("toolConfig") or {}).get("functionCallingConfig") or {}
        names = config.get("allowedFunctionNames") or []
        is_forced = str(config.get("mode")).upper() == "ANY"
        return "" if not is_forced else names[0] if len(names) == 1 else "*"

    def compose(self, turns: Sequence[Turn]) -> Json:
        said = (turn for turn in turns if turn.role != "system")
        roles = {"assistant": "model"}
        contents = [{"role": roles.get(t.role, "user"), "parts": [{"text": t.text}]} for t in said]
        body = {"contents": contents}
        if turns[0].role == "system":
            self.add_profile(body, turns[0].text)
        return body

    def add_profile(self, body: Json, text: str) -> None:
        body["systemInstruction"] = {"parts": [{"text": text}]}

    def add_tool(self, body: Json, tool: ToolSpec) -> None:
        tools = body["tools"] = body.get("tools") or []
        if not (declaring := [each for each in tools if each.get("functionDeclarations")]):
            tools += (declaring := [{"functionDeclarations": []}])
        declaring[0]["functionDeclarations"].append(write_tool(tool))

    def withdraw(self, body: Json, offer: Offer) -> None:
        super().withdraw(body, offer)
        for tool in body["tools"]:
            drop_if_empty(tool, "functionDeclarations")
        body["tools"] = list(filter(None, body["tools"]))
        drop_if_empty(body, "tools", "toolConfig")

    def result(self, call: Item, text: str) -> Json:
        named = {key: call.holder[key] for key in ("id", "name") if key in call.holder}
        return {"functionResponse": named | {"response": {"output": text}}}

    def extend(self, body: Json, response: Json, results: list[Json], words: str) -> None:
        body["contents"].append({"role": "model", "parts": _parts(response["candidates"][0])})
        said = [{"text": words}] if words else []
        body["contents"].append({"role": "user", "parts": [*results, *said]})

    def read(self, response: Json) -> Reply:
        return read_response(response)

    def write(self, reply: Reply, id: str, model: str) -> Json:
        parts: list[Json] = [
            {"functionCall": {"id": c.id, "name": c.name, "args": read_object(c.arguments) or {}}}
            for c in reply.tool_calls
        ]
        if reply.text or not parts:
            parts.insert(0, {"text": reply.text})
        finish = "MAX_TOKENS" if reply.stop == "length" else "STOP"
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": finish}
        return {
            "candidates": [candidate | {"index": 0}],
            "usageMetadata": {
                "promptTokenCount": reply.input_tokens,
                "candidatesTokenCount": reply.output_tokens,
                "totalTokenCount": reply.input_tokens + reply.output_tokens,
            },
            "modelVersion": model,
            "responseId": id,
        }

    def choices(self, response: Json) -> list[Json]:
        return response.get("candidates") or []

    def keep_choices(self, response: Json, kept: list[Json]) -> None:
        response["candidates"] = [each | {"index": place} for place, each in enumerate(kept)]

    def words(self, choice: Json) -> list[Item]:
        said = (part for part in _parts(choice) if "text" in part and not part.get("thought"))
        return [Item("assistant", part, "text") for part in said]

    def calls(self, choice: Json, body: Json) -> list[Item]:
        return [_call(part) for part in _parts(choice) if "functionCall" in part]

    def drop_calls(self, choice: Json, calls: Sequence[Item]) -> None:
        parts = _parts(choice)
        dropped = [p for p in parts if any(p.get("functionCall") is c.holder for c in calls)]
        parts[:] = [part for part in parts if not any(part is each for each in dropped)]
        # Only the first of several calls is signed, and the next request must have that signature.
        signatures = [part["thoughtSignature"] for part in dropped if "thoughtSignature" in part]
        if signatures and (first := next((p for p in parts if "functionCall" in p), None)):
            first.setdefault("thoughtSignature", signatures[0])

    def events(self, response: Json, body: Json) -> Iterator[Event]:
        yield "", response

    def stream(self, response: Json, body: Json) -> tuple[bytes, str]:
        if body["stream"] == "sse":
            return super().stream(response, body)
        return json.dumps([response]).encode(), "application/json"


def write_tool(tool: ToolSpec) -> Json:
    schema = as_object(tool.parameters)
    return {"name": tool.name, "description": tool.description, "parametersJsonSchema": schema}


def read_response(data: Any) -> Reply:
    """Parse a response. Raises `ProviderFailed` if it holds no answer from the model."""
    usage = data.get("usageMetadata") or {}
    read = sum(int(usage.get(f"{kind}TokenCount") or 0) for kind in ("prompt", "toolUsePrompt"))
    written = sum(int(usage.get(f"{kind}TokenCount") or 0) for kind in ("candidates", "thoughts"))
    if (data.get("promptFeedback") or {}).get("blockReason"):
        return Reply(stop="filtered", input_tokens=read, output_tokens=written)
    candidate = data["candidates"][0]
    finish = candidate.get("finishReason")
    if finish == "PUP_LIMITED_DISABLED":
        raise RunStopped("Google has limited this account under its Prohibited Use Policy.")
    if finish in _BAD_CALL:
        return Reply(tool_calls=(ToolCall(UNREADABLE),), input_tokens=read, output_tokens=written)
    if (stop := stop_of(finish)) == "filtered":
        return Reply(stop=stop, input_tokens=read, output_tokens=written)
    parts = _parts(candidate)
    said = [part for part in parts if not part.get("thought")]
    if stop == "end" and not any("text" in part or "functionCall" in part for part in said):
        raise NoContent
    return Reply(
        text="".join(part.get("text", "") for part in said),
        tool_calls=tuple(_call(part).call for part in parts if "functionCall" in part),
        reasoning="\n".join(part.get("text", "") for part in parts if part.get("thought")),
        stop=stop,
        input_tokens=read,
        output_tokens=written,
    )


def signed_parts(data: Any) -> list[Json]:
    """The parts of a reply that the model must get back as they are, because one is signed."""
    parts = _parts((data.get("candidates") or [{}])[0])
    return parts if any("thoughtSignature" in part for part in parts) else []


def _in_one_spelling(message: Json) -> Json:
    """The API also takes snake_case, and one object for a list. Either would go unscreened."""
    spelled: Json = {}
    for name, value in message.items():
        key = to_camel(name) if "_" in name else name
        if value is None:
            continue
        if key in _LISTS:
            value = list(map(_in_one_spelling, value if isinstance(value, list) else [value]))
        spelled[key] = _in_one_spelling(value) if key in _STRUCTURES else value
    return spelled


def _parts(candidate: Json) -> list[Json]:
    return (candidate.get("content") or {}).get("parts") or []


def _call(part: Json, spare_id: str = "") -> Item:
    """It has no `entry`, so the gateway gives it no id that the model did not."""
    call = part["functionCall"]
    call["args"] = call.get("args") or {}
    id, tool = str(call.get("id") or spare_id), str(call["name"])
    return Item("assistant", call, "args", call_id=id, tool=tool)


def _result(result: Json, waiting: list[Item]) -> Item:
    named = [call for call in waiting if call.tool == result.get("name")]
    answered = [call for call in named if call.call_id == result.get("id")] or named
    id = waiting.pop(waiting.index(answered[0])).call_id if answered else ""
    value = result["response"] = result.get("response") or {}
    # The API takes only an object, so clients wrap a tool's text in one.
    is_wrapped = len(value) == 1 and isinstance(next(iter(value.values())), str)
    holder, key = (value, next(iter(value))) if is_wrapped else (result, "response")
    return Item("tool", holder, key, call_id=id, entry=result)


def _texts(is_models: bool, part: Json) -> Iterator[Item | Unread]:
    kind = next((key for key in ("inlineData", "fileData") if key in part), "")
    if "text" in part and not part.get("thought"):
        yield Item("assistant" if is_models else "user", part, "text")
    elif kind:
        media_type = str(part[kind].get("mimeType") or part[kind].get("mime_type"))
        yield from () if re.match("image|audio|video", media_type) else [file_note(kind)]
    elif not part.keys() & _MODELS_OWN and (kinds := part.keys() - {"thoughtSignature"}):
        yield from unknown_texts("user", min(kinds), part)


def _schema(value: Any) -> Any:
    """Google's own schemas, as JSON Schema: they name their types in capitals."""
    if isinstance(value, list):
        return list(map(_schema, value))
    if not isinstance(value, dict):
        return value
    schema = {("anyOf" if key == "any_of" else key): _schema(each) for key, each in value.items()}
    return schema | ({"type": kind.lower()} if isinstance(kind := schema.get("type"), str) else {})
