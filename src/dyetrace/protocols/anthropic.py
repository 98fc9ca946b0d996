"""Anthropic's Messages."""

import json
import re
from collections.abc import Iterator, Sequence

from dyetrace.core.chat import Reply, ToolSpec, Turn
from dyetrace.models.providers.anthropic import (
    FORWARDING_FALLBACKS,
    read_message,
    write_call,
    write_tool,
)
from dyetrace.models.request_fallbacks import Fallback
from dyetrace.protocols.content import Item, Json, Unread, block_texts, result_texts, role_of, texts
from dyetrace.protocols.dialect import Dialect, Event, Offer, drop_if_empty, others, spec_of

# The API insists on a limit, even for a request of our own.
_OWN_LIMIT = 2048
_OWN_TOOLS = (None, "custom")
# Hosted tools that only read, or act only inside the provider's own sandbox.
_HARMLESS = re.compile(r"(web_search|code_execution|tool_search_tool_\w+|advisor|wait)(_\d+)?")
_ENDING = ("stop_reason", "stop_sequence")


class Anthropic(Dialect):
    name, suffix, limit_key = "anthropic", "/messages", "max_tokens"
    id_key, reply_key = "id", "content"
    fallbacks: Sequence[Fallback] = FORWARDING_FALLBACKS

    def contents(self, body: Json) -> Iterator[Item | Unread]:
        yield from texts("system", body, "system")
        for message in body["messages"]:
            role, content = role_of(message), message["content"]
            if isinstance(content, str):
                yield Item(role, message, "content")
                continue
            for block in content:
                if block["type"] == "tool_use":
                    yield _call(block)
                elif block["type"] == "tool_result":
                    yield from result_texts(block, "content", block["tool_use_id"])
                else:
                    yield from block_texts(role, block)

    def offers(self, body: Json) -> Iterator[Offer]:
        for tool, entry, among in _tools(body):
            if tool.get("type") in _OWN_TOOLS:
                yield Offer(spec_of(tool, tool.get("input_schema")), tool, entry, among)

    def unguarded(self, body: Json) -> list[str]:
        kinds = [tool.get("type") for tool, _, _ in _tools(body)]
        kinds += ["mcp_servers"] if body.get("mcp_servers") else []
        return [
            "mcp_servers" if kind == "mcp_toolset" else str(kind)
            for kind in kinds
            if kind not in _OWN_TOOLS and not _HARMLESS.fullmatch(str(kind))
        ]

    def schema(self, body: Json) -> Json | None:
        wanted = (body.get("output_config") or {}).get("format") or body.get("output_format") or {}
        schema: Json | None = wanted.get("schema")
        return schema

    def compose(self, turns: Sequence[Turn]) -> Json:
        messages = [{"role": t.role, "content": t.text} for t in turns if t.role != "system"]
        system = {"system": turns[0].text} if turns[0].role == "system" else {}
        return {"messages": messages, "max_tokens": _OWN_LIMIT, **system}

    def add_profile(self, body: Json, text: str) -> None:
        body["system"] = text

    def add_tool(self, body: Json, tool: ToolSpec) -> None:
        body["tools"] = [*(body.get("tools") or ()), write_tool(tool)]

    def withdraw(self, body: Json, offer: Offer) -> None:
        super().withdraw(body, offer)
        drop_if_empty(body, "tools", "tool_choice")
        body["messages"] = [message for message in body["messages"] if message["content"] != []]

    def result(self, call: Item, text: str) -> Json:
        return {"type": "tool_result", "tool_use_id": call.call_id, "content": text}

    def extend(self, body: Json, response: Json, results: list[Json], words: str) -> None:
        if body.get("thread"):
            body["thread"] = {"type": "continue", "previous_message_id": response["id"]}
            body["messages"] = []
        else:
            body["messages"].append({"role": "assistant", "content": response["content"]})
        said = [{"type": "text", "text": words}] if words else []
        body["messages"].append({"role": "user", "content": [*results, *said]})

    def continues(self, body: Json) -> str:
        return str((body.get("thread") or {}).get("previous_message_id") or "")

    def lead_with(self, body: Json, results: list[Json]) -> None:
        first = body["messages"][0]
        given = first["content"]
        blocks = [{"type": "text", "text": given}] if isinstance(given, str) else given
        first["content"] = [*results, *blocks]

    def read(self, response: Json) -> Reply:
        if self.calls(response, {}):  # A few servers leave the ids out.
            response = response | {"content": [{"id": ""} | b for b in response["content"]]}
        return read_message(response)

    def write(self, reply: Reply, id: str, model: str) -> Json:
        blocks = list(map(write_call, reply.tool_calls))
        stop = "tool_use" if blocks else "max_tokens" if reply.stop == "length" else "end_turn"
        if reply.text or not blocks:
            blocks.insert(0, {"type": "text", "text": reply.text})
        return {
            "id": f"msg_{id}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": blocks,
            "stop_reason": stop,
            "stop_sequence": None,
            "usage": {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens},
        }

    def words(self, choice: Json) -> list[Item]:
        blocks = choice.get("content") or ()
        return [Item("assistant", block, "text") for block in blocks if block["type"] == "text"]

    def calls(self, choice: Json, body: Json) -> list[Item]:
        return [_call(b) for b in choice.get("content") or () if b["type"] == "tool_use"]

    def drop_calls(self, choice: Json, calls: Sequence[Item]) -> None:
        choice["content"] = others(choice["content"], calls)
        if choice.get("stop_reason") == "tool_use" and not self.calls(choice, {}):
            choice["stop_reason"] = "end_turn"

    def events(self, response: Json, body: Json) -> Iterator[Event]:
        if response.get("error") and not response.get("content"):
            yield "error", response
            return
        for kind, fields in _stream(response):
            yield kind, {"type": kind, **fields}


def _call(block: Json) -> Item:
    id, tool = str(block.get("id") or ""), str(block["name"])
    return Item("assistant", block, "input", call_id=id, tool=tool, entry=block)


def _tools(body: Json) -> Iterator[tuple[Json, Json, list[Json]]]:
    """Each tool that a request defines, with the entry that brings it and the list of that."""
    for tool in body.get("tools") or ():
        yield tool, tool, body["tools"]
    lists = [m["content"] for m in body.get("messages") or () if isinstance(m["content"], list)]
    lists += [
        block["tool_changes"] for each in lists for block in each if block.get("tool_changes")
    ]
    for blocks in lists:
        for block in blocks:
            if block["type"] == "tool_addition" and (tool := block["tool"].get("definition")):
                yield tool, block, blocks


def _stream(response: Json) -> Iterator[tuple[str, Json]]:
    ending = {key: response.get(key) for key in _ENDING}
    ending |= {"stop_details": response["stop_details"]} if "stop_details" in response else {}
    yield "message_start", {"message": response | {"content": []} | dict.fromkeys(ending)}
    for index, block in enumerate(response.get("content") or ()):
        streamed = [key for key in ("text", "thinking", "signature") if key in block]
        blank: Json = block | dict.fromkeys(streamed, "")
        deltas = [{"type": f"{key}_delta", key: block[key]} for key in streamed]
        if "input" in block:
            blank["input"] = {}
            deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
        yield "content_block_start", {"index": index, "content_block": blank}
        for delta in deltas:
            yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    yield "message_delta", {"delta": ending, "usage": response.get("usage") or {"output_tokens": 0}}
    yield "message_stop", {}
