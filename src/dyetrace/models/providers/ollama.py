"""`ollama/NAME`: Ollama's native chat API, since its OpenAI one silently truncates prompts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from dyetrace.core.chat import Reply, Request, Settings, ToolCall, Turn, read_object
from dyetrace.errors import UsageError
from dyetrace.models.message_normalization import (
    call_in_words,
    dialogue,
    paragraphs,
    schema_in_words,
)
from dyetrace.models.providers.hosted import HostedModel
from dyetrace.models.transport.endpoint import ProviderError
from dyetrace.models.transport.urls import trimmed
from dyetrace.protocols.body import Json, as_object, sampling
from dyetrace.protocols.chat import read_tool_call, write_tool
from dyetrace.protocols.finish_reasons import NoContent, ProviderFailed, stop_of

PORT = 11434
# An older server ignores `truncate`.
OLDEST = (0, 13)


class OllamaModel(HostedModel):
    rewords = True
    _is_checked = False

    def root(self, url: str) -> str:
        """`OLLAMA_HOST` is often the address that the server binds, such as `0.0.0.0` or `:80`."""
        if "://" not in url:
            host, slash, path = url.partition("/")
            port = "" if re.search(r":\d+$", host) else f":{PORT}"
            url = f"http://{'127.0.0.1' if host.startswith(':') else ''}{host}{port}{slash}{path}"
        url = trimmed(url, "/v1|/api")
        is_any = urlsplit(url).hostname == "0.0.0.0"
        return url.replace("0.0.0.0", "127.0.0.1", 1) if is_any else url

    def path(self) -> str:
        return "/api/chat"

    async def complete(self, request: Request, settings: Settings) -> Reply:
        reply = await super().complete(request, settings)
        await self._check_version()
        if reply.stop == "overflow":
            self.endpoint.adaptations.note(
                f"A request outgrew the context that Ollama gives {self.id}. "
                "OLLAMA_CONTEXT_LENGTH, in the server's environment, raises it."
            )
        forced = read_object(reply.text) if request.must_call and not reply.tool_calls else None
        if forced and "name" in forced:
            return replace(reply, text="", tool_calls=(read_tool_call({"function": forced}),))
        return reply

    def write(self, request: Request, settings: Settings) -> Json:
        system, turns = dialogue(request.turns)
        body: Json = {
            "model": self.id,
            "stream": False,
            # By default it drops the start of a long prompt, and of a long reply's context.
            "truncate": False,
            "shift": False,
            "options": sampling(settings, "num_predict"),
        }
        tools = [replace(tool, parameters=as_object(tool.parameters)) for tool in request.tools]
        if tools:
            body["tools"] = list(map(write_tool, tools))
        if request.must_call:
            # The API has no tool choice, so the call is asked for as a reply with a schema.
            allowed = [tool for tool in tools if request.must_call in ("*", tool.name)]
            body["format"] = _call_schema({tool.name: tool.parameters for tool in allowed})
            system = paragraphs([system, call_in_words(request.must_call)])
        elif request.schema:
            # The model never sees `format`, and under one it could call no tool.
            system = paragraphs([system, schema_in_words(request.schema)])
            body |= {} if tools else {"format": request.schema}
        messages = self._messages([Turn("system", system), *turns] if system else turns)
        return body | {"messages": list(messages)}

    def read(self, data: Any) -> Reply:
        message = data["message"]
        text, thinking = message.get("content") or "", message.get("thinking") or ""
        if data.get("done") is False or not (isinstance(text, str) and isinstance(thinking, str)):
            raise ProviderFailed("the model failed midway")
        calls = tuple(map(read_tool_call, message.get("tool_calls") or ()))
        stop = stop_of(data.get("done_reason"))
        if stop == "end" and message.get("content") is None and not calls:
            raise NoContent
        return Reply(
            text=text,
            tool_calls=calls,
            reasoning=thinking,
            stop=stop,
            input_tokens=int(data.get("prompt_eval_count") or 0),
            output_tokens=int(data.get("eval_count") or 0),
            signed=self.sign(thinking) if thinking else None,
        )

    def _messages(self, turns: Sequence[Turn]) -> Iterator[Json]:
        names: dict[str, str] = {}
        for turn in turns:
            message: Json = {"role": turn.role, "content": turn.text}
            if turn.tool_calls:
                message["tool_calls"] = list(map(_write_call, turn.tool_calls))
                names |= {call.id: call.name for call in turn.tool_calls}
            if turn.tool_call_id in names:
                message["tool_name"] = names[turn.tool_call_id]
            if thinking := self.signed_parts(turn):
                message["thinking"] = thinking
            yield message

    async def _check_version(self) -> None:
        """Reject a server that is too old. This runs after a reply, when it is known to be up."""
        if self._is_checked:
            return
        try:
            response = await self.endpoint.send("GET", "/api/version", {}, b"")
        except ProviderError:
            return
        if response.status == 429 or response.status >= 500:
            return
        about = read_object(response.body.decode(errors="replace")) or {}
        found = re.match(r"(\d{1,9})\.(\d{1,9})", str(about.get("version")))
        # A build from source calls itself 0.0.0.
        if not found or (version := (int(found[1]), int(found[2]))) == (0, 0):
            self.endpoint.adaptations.note(
                f"{self.endpoint.url} gives no version of Ollama. One before "
                f"{OLDEST[0]}.{OLDEST[1]} cuts a long prompt in silence."
            )
        elif version < OLDEST:
            raise UsageError(
                f"Ollama {found[0]} at {self.endpoint.url} cuts a long prompt in silence. "
                f"Upgrade it to {OLDEST[0]}.{OLDEST[1]} or later."
            )
        self._is_checked = True


def _write_call(call: ToolCall) -> Json:
    return {"function": {"name": call.name, "arguments": read_object(call.arguments) or {}}}


def _call_schema(tools: dict[str, Json]) -> Json:
    calls = [
        {
            "type": "object",
            "properties": {"name": {"const": name}, "arguments": parameters},
            "required": ["name", "arguments"],
        }
        for name, parameters in tools.items()
    ]
    # References in a tool's schema point from the root.
    shared = {k: v for schema in tools.values() for k, v in schema.get("$defs", {}).items()}
    return {"anyOf": calls} | ({"$defs": shared} if shared else {})
