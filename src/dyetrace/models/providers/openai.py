"""`openai/NAME`: Chat Completions on OpenAI or any compatible server, or else Responses."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from dyetrace.core.chat import Reply, Request, Settings, ToolCall, ToolSpec, Turn
from dyetrace.models.finish_reasons import NoContent, ProviderFailed, stop_of
from dyetrace.models.providers.hosted import HostedModel
from dyetrace.models.providers.openai_responses import WANTS_RESPONSES, ResponsesClient
from dyetrace.models.request_fallbacks import (
    LOWER_LIMIT,
    NO_TEMPERATURE,
    Fallback,
    Json,
    refusal_of,
    without,
)
from dyetrace.models.transport.endpoint import WrongApi

# Servers that show a model's reasoning in these fields want it back, in every later request.
_THOUGHTS = ("reasoning_content", "reasoning_details")
_OTHER_OUTPUT = ("tool_calls", "function_call", "audio", "images")


def _with_new_limit(body: Json) -> Json:
    if "max_tokens" not in body:
        return body
    return without(body, "max_tokens") | {"max_completion_tokens": body["max_tokens"]}


def _with_blank_thoughts(body: Json) -> Json:
    """A space, because some servers take an empty text for a missing one."""
    messages = [
        each | {"reasoning_content": each.get("reasoning_content") or " "}
        if each.get("role") == "assistant"
        else each
        for each in body["messages"]
    ]
    return body | {"messages": messages}


def _without_thoughts(body: Json) -> Json:
    return body | {"messages": [without(m, *_THOUGHTS, "reasoning") for m in body["messages"]]}


FALLBACKS = (
    Fallback(
        refusal_of("max_tokens"),
        _with_new_limit,
        "does not take this max_tokens; max_completion_tokens was sent instead",
    ),
    NO_TEMPERATURE,
    LOWER_LIMIT,
    Fallback(
        r"reasoning_content.{0,40}(?:must be passed back|is missing)|missing \W?reasoning_content",
        _with_blank_thoughts,
        "wants reasoning with each of its earlier turns; those that had none got a blank",
    ),
    Fallback(
        r"\A(?=.*\breasoning(?:_content|_details)?\b)(?=.*(?:messages|input))"
        r"(?=.*(?:is unsupported|not permitted|not allowed|unknown (?:field|param)|remove))",
        _without_thoughts,
        "does not take its earlier reasoning back; none was sent",
    ),
)


class OpenAIModel(HostedModel):
    fallbacks = FALLBACKS
    _chat_refuses: Literal["nothing", "tools", "all"] = "nothing"

    def routes(self) -> dict[str, str]:
        return {"chat": "/chat/completions", "responses": "/responses"}

    def path(self) -> str:
        return self.routes()["chat"]

    async def complete(self, request: Request, settings: Settings) -> Reply:
        if self.takes_chat(request):
            post = replace(self.post(request, settings), wrong_api=WANTS_RESPONSES)
            try:
                return await self.endpoint.complete(post)
            except WrongApi as refusal:
                self.leave_chat(request, refusal)
        return await ResponsesClient(self).complete(request, settings)

    def takes_chat(self, request: Request) -> bool:
        """As far as is known, Chat Completions will take this request."""
        return self._chat_refuses == "nothing" or (
            self._chat_refuses == "tools" and not request.tools
        )

    def leave_chat(self, request: Request, refusal: WrongApi) -> None:
        """From now on, requests like this one go to the Responses API."""
        if request.tools and re.search(r"\btool|\bfunction", str(refusal), re.I):
            self._chat_refuses = "all" if self._chat_refuses == "all" else "tools"
            note = "takes no tools on Chat Completions; requests with tools"
        else:
            self._chat_refuses, note = "all", "is not served on Chat Completions; its requests"
        self.endpoint.adaptations.note(f"{self.id} {note} went to the Responses API.")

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
        return self.with_signature(read_completion(data), data)

    def with_signature(self, reply: Reply, data: Any) -> Reply:
        """The reply, with whatever in its completion the server may want back."""
        message = data["choices"][0].get("message") or {}
        thoughts = {key: message[key] for key in _THOUGHTS if message.get(key)}
        if not thoughts and message.get("reasoning"):
            thoughts = {"reasoning": message["reasoning"]}
        # Gemini's compatible API puts its signatures here.
        extras = [call.get("extra_content") for call in message.get("tool_calls") or ()]
        if not (thoughts or any(extras)):
            return reply
        return replace(reply, signed=self.sign([thoughts, extras]))

    def with_thoughts(self, messages: Sequence[Json], turns: Sequence[Turn]) -> list[Json]:
        """An app's messages, with the reasoning of `turns` back in those that lack it."""
        signed = {_mark(write_turn(turn)): turn for turn in turns if turn.signed}
        return [
            self._with_thoughts(message, signed[_mark(message)])
            if message.get("role") == "assistant" and _mark(message) in signed
            else message
            for message in messages
        ]

    def _message(self, turn: Turn) -> Json:
        return self._with_thoughts(write_turn(turn), turn)

    def _with_thoughts(self, message: Json, turn: Turn) -> Json:
        if not isinstance(signed := self.signed_parts(turn), list):
            return message
        thoughts, extras = signed
        message = message | {key: message.get(key) or thoughts[key] for key in thoughts}
        if any(extras) and message.get("tool_calls"):
            message["tool_calls"] = [
                call | {"extra_content": extra} if extra else call
                for call, extra in zip(message["tool_calls"], extras, strict=False)
            ]
        return message


def _mark(message: Json) -> str:
    """What tells one of the model's messages from its others: its calls' ids, or its text."""
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    return json.dumps([call.get("id") for call in message.get("tool_calls") or ()] or text)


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
    """Raises `ProviderFailed` if the provider gave no answer of the model's."""
    if data.get("error") or data["choices"] in (None, []):
        raise ProviderFailed("the provider failed")
    choice, usage = data["choices"][0], data.get("usage") or {}
    stop = stop_of(choice.get("finish_reason"), choice.get("native_finish_reason"))
    if choice.get("error") and stop != "filtered":
        raise ProviderFailed("the provider failed midway")
    read = int(usage.get("prompt_tokens") or 0)
    # Some servers count reasoning only in the total.
    written = max(
        int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - read
    )
    if stop == "filtered":
        return Reply(stop=stop, input_tokens=read, output_tokens=written)
    message = choice.get("message") or {}
    content = message.get("content")
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    parts = content or ()
    texts = [part[part["type"]] for part in parts if part["type"] in ("text", "refusal")]
    text = "".join(texts) or message.get("refusal") or ""
    # A server that cannot parse its model's call may announce one, and drop it.
    has_text = text or (texts and choice.get("finish_reason") != "tool_calls")
    if stop == "end" and not (has_text or any(map(message.get, _OTHER_OUTPUT))):
        raise NoContent
    thoughts = (_thought(part["thinking"]) for part in parts if part["type"] == "thinking")
    return Reply(
        text=str(text),
        tool_calls=tuple(read_tool_call(call) for call in message.get("tool_calls") or ()),
        reasoning=str(message.get("reasoning_content") or message.get("reasoning") or "")
        or "\n".join(thoughts),
        stop=stop,
        input_tokens=read,
        output_tokens=written,
    )


def _thought(thinking: str | list[Json]) -> str:
    """Mistral gives its reasoning as a part of the content, with parts of its own."""
    return thinking if isinstance(thinking, str) else "".join(p.get("text", "") for p in thinking)


def read_tool_call(call: Any) -> ToolCall:
    arguments = call["function"].get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(str(call["function"]["name"]), text, str(call.get("id") or ""))
