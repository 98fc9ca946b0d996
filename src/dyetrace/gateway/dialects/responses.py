"""OpenAI's Responses."""

from collections.abc import Iterator, Mapping, Sequence

from dyetrace.core.chat import Reply, ToolSpec, Turn
from dyetrace.gateway.dialects.dialect import Event, Item, Json, role_of, spec_of, texts
from dyetrace.models.remedies import NO_TEMPERATURE, Remedy
from dyetrace.models.responses import read_response

# Hosted tools that only read, or act only inside the provider's own sandbox.
_HARMLESS = ("web_search", "file_search", "code_interpreter", "image_generation")


def conversation(body: Json) -> list[Json]:
    """The input as a list, which the body then holds too."""
    if not isinstance(body.get("input"), list):
        body["input"] = [{"role": "user", "content": body["input"]}] if body.get("input") else []
    entries: list[Json] = body["input"]
    return entries


class Responses:
    name, suffix, limit_key = "responses", "/responses", "max_output_tokens"
    remedies: Sequence[Remedy] = (NO_TEMPERATURE,)

    def items(self, body: Json) -> Iterator[Item]:
        yield from texts("system", body, "instructions")
        if not isinstance(body.get("input"), list):
            yield from texts("user", body, "input")
            return
        for entry in body["input"]:
            kind, id = entry.get("type", "message"), str(entry.get("call_id") or "")
            if kind == "message":
                yield from texts(role_of(entry), entry, "content")
            elif kind == "function_call":
                yield Item("assistant", entry, "arguments", call_id=id, tool=str(entry["name"]))
            elif kind == "function_call_output":
                yield from texts("tool", entry, "output", call_id=id)

    def function(self, tool: Json) -> tuple[ToolSpec, Json] | None:
        return spec_of(tool, "parameters") if tool.get("type") == "function" else None

    def unguarded(self, body: Json) -> list[str]:
        kinds = (str(tool.get("type")) for tool in body.get("tools") or ())
        return [kind for kind in kinds if not kind.startswith(("function", *_HARMLESS))]

    def schema(self, body: Json) -> Json | None:
        wanted = (body.get("text") or {}).get("format") or {}
        return {"type": "object"} if wanted.get("type") == "json_object" else wanted.get("schema")

    def compose(self, turns: Sequence[Turn]) -> Json:
        return {"input": [{"role": turn.role, "content": turn.text} for turn in turns]}

    def add_profile(self, body: Json, text: str) -> None:
        body["instructions"] = text

    def write_tool(self, tool: ToolSpec) -> Json:
        described = {"description": tool.description, "parameters": tool.parameters}
        return {"type": "function", "name": tool.name, **described, "strict": False}

    def extend(self, body: Json, response: Json, results: Mapping[str, str]) -> None:
        entries = conversation(body)
        entries += response["output"]
        for id, result in results.items():
            output = {"type": "function_call_output", "call_id": id, "output": result}
            entries.append(output if id else {"role": "user", "content": result})

    def read(self, response: Json) -> Reply:
        return read_response(response)

    def write(self, reply: Reply, id: str, model: str) -> Json:
        output: list[Json] = [
            {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id}
            | {"name": call.name, "arguments": call.arguments, "status": "completed"}
            for call in reply.tool_calls
        ]
        if reply.text or not output:
            part = {"type": "output_text", "text": reply.text, "annotations": []}
            message = {"type": "message", "id": f"msg_{id}", "role": "assistant"}
            output.insert(0, message | {"status": "completed", "content": [part]})
        cut = reply.stop == "length"
        return {
            "id": f"resp_{id}",
            "object": "response",
            "created_at": 0,
            "model": model,
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": reply.input_tokens,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": reply.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": reply.input_tokens + reply.output_tokens,
            },
        }

    def keep_calls(self, response: Json, arguments: Mapping[str, str]) -> None:
        response["output"] = [
            entry | {"arguments": arguments[entry["call_id"]]} if is_call else entry
            for entry in response["output"]
            if not (is_call := entry["type"] == "function_call") or entry["call_id"] in arguments
        ]

    def events(self, response: Json, body: Json) -> Iterator[Event]:
        for number, (kind, fields) in enumerate(_stream(response)):
            name = f"response.{kind}"
            yield name, {"type": name, "sequence_number": number, **fields}


def _stream(response: Json) -> Iterator[tuple[str, Json]]:
    started: Json = {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    yield "created", started
    yield "in_progress", started
    for index, entry in enumerate(response["output"]):
        where = {"item_id": entry.get("id"), "output_index": index}
        blanks: Json = {"message": {"content": []}, "function_call": {"arguments": ""}}
        yield (
            "output_item.added",
            {"output_index": index, "item": entry | blanks.get(entry["type"], {})},
        )
        if entry["type"] == "function_call":
            yield "function_call_arguments.delta", where | {"delta": entry["arguments"]}
            done = {"name": entry["name"], "arguments": entry["arguments"]}
            yield "function_call_arguments.done", where | done
        for place, part in enumerate(entry["content"] if entry["type"] == "message" else ()):
            key, at = "text" if "text" in part else "refusal", where | {"content_index": place}
            yield "content_part.added", at | {"part": part | {key: ""}}
            yield f"{part['type']}.delta", at | {"delta": part[key], "logprobs": []}
            yield f"{part['type']}.done", at | {key: part[key], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        yield "output_item.done", {"output_index": index, "item": entry}
    yield response.get("status") or "completed", {"response": response}
