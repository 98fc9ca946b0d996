"""Anthropic's Messages."""

import json
from collections.abc import Iterator, Mapping, Sequence

from dyetrace.core.chat import Reply, ToolSpec, Turn, read_object
from dyetrace.gateway.dialects.dialect import Event, Item, Json, role_of, spec_of, texts
from dyetrace.models.anthropic import FORWARDING_REMEDIES, read_message, write_call, write_tool
from dyetrace.models.remedies import Remedy

# The API insists on a limit, even for a request of our own.
_OWN_LIMIT = 2048


class Anthropic:
    name, suffix, limit_key = "anthropic", "/messages", "max_tokens"
    remedies: Sequence[Remedy] = FORWARDING_REMEDIES

    def items(self, body: Json) -> Iterator[Item]:
        yield from texts("system", body, "system")
        for message in body["messages"]:
            role, content = role_of(message), message["content"]
            if isinstance(content, str):
                yield Item(role, message, "content")
                continue
            for block in content:
                if block["type"] == "text":
                    yield Item(role, block, "text")
                elif block["type"] == "tool_use":
                    yield Item(role, block, "input", call_id=block["id"], tool=block["name"])
                elif block["type"] == "tool_result":
                    yield from texts("tool", block, "content", call_id=block["tool_use_id"])

    def function(self, tool: Json) -> tuple[ToolSpec, Json] | None:
        return spec_of(tool, "input_schema") if "input_schema" in tool else None

    def unguarded(self, body: Json) -> list[str]:
        return ["mcp_servers"] if body.get("mcp_servers") else []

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

    def write_tool(self, tool: ToolSpec) -> Json:
        return write_tool(tool)

    def extend(self, body: Json, response: Json, results: Mapping[str, str]) -> None:
        blocks = [
            {"type": "tool_result", "tool_use_id": id, "content": result}
            if id
            else {"type": "text", "text": result}
            for id, result in results.items()
        ]
        body["messages"].append({"role": "assistant", "content": response["content"]})
        body["messages"].append({"role": "user", "content": blocks})

    def read(self, response: Json) -> Reply:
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

    def keep_calls(self, response: Json, arguments: Mapping[str, str]) -> None:
        response["content"] = [
            block | {"input": read_object(arguments[block["id"]]) or {}} if is_call else block
            for block in response["content"]
            if not (is_call := block["type"] == "tool_use") or block["id"] in arguments
        ]

    def events(self, response: Json, body: Json) -> Iterator[Event]:
        for kind, fields in _stream(response):
            yield kind, {"type": kind, **fields}


def _stream(response: Json) -> Iterator[tuple[str, Json]]:
    ending = {key: response.get(key) for key in ("stop_reason", "stop_sequence")}
    yield "message_start", {"message": response | {"content": []} | dict.fromkeys(ending)}
    for index, block in enumerate(response["content"]):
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
