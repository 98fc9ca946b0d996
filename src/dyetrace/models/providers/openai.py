"""`openai/NAME`: Chat Completions on OpenAI or any compatible server, or else Responses."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from dyetrace.core.chat import Reply, Request, Settings, Turn
from dyetrace.models.message_normalization import paragraphs, schema_in_words
from dyetrace.models.providers.hosted import HostedModel
from dyetrace.models.providers.openai_responses import ResponsesClient
from dyetrace.models.transport.endpoint import WrongApi
from dyetrace.protocols.body import Json, sampling, without
from dyetrace.protocols.chat import FALLBACKS, THOUGHTS, read_completion, write_tool, write_turn
from dyetrace.protocols.request_fallbacks import Fallback
from dyetrace.protocols.responses import WANTS_RESPONSES


def _schema_in_prompt(body: Json) -> Json:
    if "response_format" not in body:
        return body
    words = schema_in_words(body["response_format"]["json_schema"]["schema"])
    has_system = body["messages"][0]["role"] == "system"
    system = paragraphs([body["messages"][0]["content"] if has_system else "", words])
    messages = [{"role": "system", "content": system}, *body["messages"][has_system:]]
    return without(body, "response_format") | {"messages": messages}


class OpenAIModel(HostedModel):
    fallbacks = (
        *FALLBACKS,
        Fallback(
            "response.format|json.schema|structured.output|json_validate_failed",
            _schema_in_prompt,
            "did not take a schema for its reply; it was given in its system prompt",
        ),
    )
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
                self.switch_to_responses(request, refusal)
        return await ResponsesClient(self).complete(request, settings)

    def takes_chat(self, request: Request) -> bool:
        """Whether Chat Completions is still expected to accept this request."""
        return self._chat_refuses == "nothing" or (
            self._chat_refuses == "tools" and not request.tools
        )

    def switch_to_responses(self, request: Request, refusal: WrongApi) -> None:
        """Send requests like this one to the Responses API from now on."""
        if request.tools and re.search(r"\btool|\bfunction", str(refusal), re.I):
            self._chat_refuses = "all" if self._chat_refuses == "all" else "tools"
            note = "takes no tools on Chat Completions; requests with tools"
        else:
            self._chat_refuses, note = "all", "is not served on Chat Completions; its requests"
        self.endpoint.adaptations.note(f"{self.id} {note} went to the Responses API.")

    def write(self, request: Request, settings: Settings) -> Json:
        messages = list(map(self._message, request.turns))
        return {"model": self.id} | chat_body(messages, request, settings)

    def read(self, data: Any) -> Reply:
        return self.with_signed_reasoning(read_completion(data), data)

    def with_signed_reasoning(self, reply: Reply, data: Any) -> Reply:
        """Attach to a reply the reasoning in its completion that the server may want back."""
        message = data["choices"][0].get("message") or {}
        thoughts = {key: message[key] for key in THOUGHTS if message.get(key)}
        if not thoughts and message.get("reasoning"):
            thoughts = {"reasoning": message["reasoning"]}
        # Gemini's compatible API puts its signatures here.
        extras = [call.get("extra_content") for call in message.get("tool_calls") or ()]
        if not (thoughts or any(extras)):
            return reply
        return replace(reply, signed=self.sign([thoughts, extras]))

    def with_thoughts(self, messages: Sequence[Json], turns: Sequence[Turn]) -> list[Json]:
        """Restore the reasoning of `turns` to those of an app's messages that lack it."""
        signed = {_message_key(write_turn(turn)): turn for turn in turns if turn.signed}
        return [
            self._with_thoughts(message, signed[_message_key(message)])
            if message.get("role") == "assistant" and _message_key(message) in signed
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


def chat_body(messages: list[Json], request: Request, settings: Settings) -> Json:
    body: Json = {"messages": messages}
    if request.tools:
        body["tools"] = list(map(write_tool, request.tools))
    if request.must_call:
        named = {"type": "function", "function": {"name": request.must_call}}
        body["tool_choice"] = "required" if request.must_call == "*" else named
    if request.schema:
        schema: Json = {"name": "reply", "schema": request.schema}
        schema |= {"strict": True} if request.schema_in_prompt else {}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body | sampling(settings, "max_tokens")


def _message_key(message: Json) -> str:
    """A key that identifies an assistant message: its calls' ids, or else its text."""
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    return json.dumps([call.get("id") for call in message.get("tool_calls") or ()] or text)
