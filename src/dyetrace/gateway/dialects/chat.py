"""OpenAI's Chat Completions."""

from collections.abc import Iterator, Mapping, Sequence

from dyetrace.core.chat import Reply, ToolSpec, Turn
from dyetrace.gateway.dialects.dialect import Event, Item, Json, role_of, spec_of, texts
from dyetrace.models.openai import REMEDIES, read_completion, write_tool, write_turn
from dyetrace.models.remedies import Remedy, without


class Chat:
    name, suffix, limit_key = "chat", "/chat/completions", "max_tokens"
    remedies: Sequence[Remedy] = REMEDIES

    def items(self, body: Json) -> Iterator[Item]:
        for message in body["messages"]:
            name = str(message.get("name") or "")
            call_id = str(message.get("tool_call_id") or "")
            yield from texts(role_of(message), message, "content", name, call_id)
            for call in message.get("tool_calls") or ():
                if (function := call.get("function")) and "arguments" in function:
                    id, tool = str(call.get("id") or ""), str(function["name"])
                    yield Item("assistant", function, "arguments", name, id, tool)

    def function(self, tool: Json) -> tuple[ToolSpec, Json] | None:
        return spec_of(tool["function"], "parameters") if "function" in tool else None

    def unguarded(self, body: Json) -> list[str]:
        tools = body.get("tools") or ()
        features = [str(tool.get("type")) for tool in tools if "function" not in tool]
        features += ["functions"] if body.get("functions") else []
        return features + (["n"] if tools and (body.get("n") or 1) > 1 else [])

    def schema(self, body: Json) -> Json | None:
        wanted = body.get("response_format") or {}
        if wanted.get("type") == "json_object":
            return {"type": "object"}
        schema: Json | None = (wanted.get("json_schema") or {}).get("schema")
        return schema

    def compose(self, turns: Sequence[Turn]) -> Json:
        return {"messages": list(map(write_turn, turns))}

    def add_profile(self, body: Json, text: str) -> None:
        body["messages"].insert(0, {"role": "system", "content": text})

    def write_tool(self, tool: ToolSpec) -> Json:
        return write_tool(tool)

    def extend(self, body: Json, response: Json, results: Mapping[str, str]) -> None:
        message = response["choices"][0]["message"]
        said = {key: message[key] for key in ("content", "tool_calls") if message.get(key)}
        body["messages"].append({"role": "assistant", "content": "", **said})
        for id, result in results.items():
            turn = Turn("tool", result, tool_call_id=id) if id else Turn("user", result)
            body["messages"].append(write_turn(turn))

    def read(self, response: Json) -> Reply:
        # A few servers leave the ids out, and a call without one could not be told from text.
        message = response["choices"][0].get("message") or {}
        for place, call in enumerate(message.get("tool_calls") or ()):
            call["id"] = call.get("id") or f"call_{place}"
        return read_completion(response)

    def write(self, reply: Reply, id: str, model: str) -> Json:
        message = write_turn(Turn("assistant", reply.text, reply.tool_calls))
        finish = (
            "tool_calls" if reply.tool_calls else "length" if reply.stop == "length" else "stop"
        )
        if reply.tool_calls and not reply.text:
            message["content"] = None
        return {
            "id": f"chatcmpl-{id}",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": reply.input_tokens,
                "completion_tokens": reply.output_tokens,
                "total_tokens": reply.input_tokens + reply.output_tokens,
            },
        }

    def keep_calls(self, response: Json, arguments: Mapping[str, str]) -> None:
        message = response["choices"][0]["message"]
        message["tool_calls"] = [call for call in message["tool_calls"] if call["id"] in arguments]
        for call in message["tool_calls"]:
            call["function"]["arguments"] = arguments[call["id"]]

    def events(self, response: Json, body: Json) -> Iterator[Event]:
        head = without(response, "choices", "usage") | {"object": "chat.completion.chunk"}
        for index, choice in enumerate(response["choices"]):
            delta = dict(choice["message"])
            if calls := delta.get("tool_calls"):
                delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(calls)]
            rest = {"index": index} | without(choice, "message")
            yield "", head | {"choices": [rest | {"delta": delta, "finish_reason": None}]}
            end = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}
            yield "", head | {"choices": [end]}
        if (body.get("stream_options") or {}).get("include_usage"):
            yield "", head | {"choices": [], "usage": response.get("usage")}
        yield "", "[DONE]"
