"""Anthropic's Messages format: its dialect, readers, writers and request fallbacks."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from dyetrace.core.chat import Reply, ToolCall, ToolSpec, Turn, read_object
from dyetrace.protocols.body import Json, as_object, drop_if_empty
from dyetrace.protocols.content import Item, Unread, block_texts, result_texts, role_of, texts
from dyetrace.protocols.dialect import Dialect, Event, Offer, others, spec_of
from dyetrace.protocols.finish_reasons import NoContent, ProviderFailed, stop_of
from dyetrace.protocols.request_fallbacks import LOWER_LIMIT, NO_TEMPERATURE, Fallback

HEADERS = {"anthropic-version": "2023-06-01"}
THINKING = ("thinking", "redacted_thinking")
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
# The API requires a token limit. This one is for requests that dyetrace makes itself.
_OWN_LIMIT = 2048
_OWN_TOOLS = (None, "custom")
# Hosted tools that only read, or act only inside the provider's own sandbox.
_HARMLESS = re.compile(r"(web_search|code_execution|tool_search_tool_\w+|advisor|wait)(_\d+)?")
_ENDING = ("stop_reason", "stop_sequence")


def _without_thinking(body: Json) -> Json:
    messages = []
    for message in body["messages"]:
        if isinstance(content := message["content"], list):
            content = [block for block in content if block.get("type") not in THINKING]
        if content:
            messages.append(message | {"content": content})
    return body | {"messages": messages}


# A thinking block is bound to all that came before it, which an attack or a defense may change.
FALLBACKS = (
    NO_TEMPERATURE,
    LOWER_LIMIT,
    Fallback(
        "invalid .?signature.? in .?thinking",
        _without_thinking,
        "refused its earlier thinking in a conversation that had changed; it went on without",
        lasting=False,
    ),
)


class Anthropic(Dialect):
    # OpenAI's threads have /messages too.
    name, route, limit_key = "anthropic", "/v1/messages", "max_tokens"
    id_key, reply_key = "id", "content"
    fallbacks: Sequence[Fallback] = FALLBACKS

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
        return write_result(call.call_id, text)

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


def write_tool(tool: ToolSpec) -> Json:
    schema = as_object(tool.parameters)
    return {"name": tool.name, "description": tool.description, "input_schema": schema}


def write_call(call: ToolCall) -> Json:
    arguments = read_object(call.arguments) or {}
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def write_result(call_id: str, text: str) -> Json:
    return {"type": "tool_result", "tool_use_id": call_id, "content": text}


def read_message(data: Any) -> Reply:
    """Parse a message. Raises `ProviderFailed` if it holds no answer from the model."""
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


def requiring_content(read: Callable[[Any], Reply], body: Json) -> Callable[[Any], Reply]:
    """Make `read` reject an empty reply, except after a tool result, where Claude may give one."""
    messages = body.get("messages") or [{}]
    last = messages[-1].get("content")
    if isinstance(last, list) and any(block.get("type") == "tool_result" for block in last):
        return read

    def checked(data: Any) -> Reply:
        reply = read(data)
        is_ended = reply.stop == "end" and data.get("stop_reason") != "stop_sequence"
        if is_ended and all(block["type"] in THINKING for block in data["content"]):
            raise NoContent
        return reply

    return checked


class TokenCount(NamedTuple):
    model: str
    """Empty for the model that was asked."""
    input_tokens: int
    output_tokens: int


def token_counts(message: Json) -> list[TokenCount]:
    """Tokens for each billed pass. The totals in `usage` omit compaction and advisor passes."""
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


def _call(block: Json) -> Item:
    id, tool = str(block.get("id") or ""), str(block["name"])
    return Item("assistant", block, "input", call_id=id, tool=tool, entry=block)


def _tools(body: Json) -> Iterator[tuple[Json, Json, list[Json]]]:
    """Each tool that a request defines, with its entry and the list that holds the entry."""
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
