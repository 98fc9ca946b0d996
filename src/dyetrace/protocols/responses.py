"""OpenAI's Responses format: its dialect, readers and writers."""

import re
from collections.abc import Iterator, Sequence

from dyetrace.core.chat import Reply, ToolCall, ToolSpec, Turn, Wire, read_object
from dyetrace.protocols import responses_tools
from dyetrace.protocols.body import Json, without
from dyetrace.protocols.content import Item, Unread, block_texts, result_texts, role_of, texts
from dyetrace.protocols.dialect import FREE_TEXT, Dialect, Event, Offer, free_text, others
from dyetrace.protocols.finish_reasons import NoContent, ProviderFailed, Stop, stop_of
from dyetrace.protocols.request_fallbacks import NO_TEMPERATURE, Fallback
from dyetrace.protocols.responses_tools import SEARCH, Names

COMPACT = "/responses/compact"
WANTS_RESPONSES = (
    r"(?:use|only \w+ (?:in|on|via|through|with)) (?:the )?\W{0,3}(?:v1\W{1,2})?responses"
    "|not supported in the v1.{1,2}chat|not accessible via the .{1,2}chat"
    "|chatCompletion operation does not work|requested operation is unsupported"  # Azure
)
"""Matches the errors with which Chat Completions redirects a request to this API."""
# Each kind of call that the app runs, and where it has its arguments.
_CALLS = {"function_call": "arguments", "custom_tool_call": "input", f"{SEARCH}_call": "arguments"}
_STREAMED = {
    "function_call": "function_call_arguments",
    "custom_tool_call": "custom_tool_call_input",
}
# What the model or a hosted tool wrote, and lists of tools, which cross as their descriptions.
_NOT_RESULTS = re.compile(
    r"reasoning\w*|compaction\w*|item_reference|current_time_reminder|program|clock_call\w*"
    r"|additional_tools|configuration_update|tool_search_(call|output)|mcp_approval_\w+"
    r"|(web_search|code_interpreter|image_generation|computer|(local_)?shell|apply_patch)_call"
)
_STORED_PROMPT = Unread(
    "A request names a `prompt` that the provider holds. Its text and its tools are not screened."
)


def is_compaction(wire: Wire) -> bool:
    """Whether a request asks the provider to shorten a history, rather than for a reply."""
    return wire.path.partition("?")[0].rstrip("/").endswith(COMPACT)


def conversation(body: Json) -> list[Json]:
    """Return the request's input as a list, converting it in place if needed."""
    if not isinstance(body.get("input"), list):
        body["input"] = [{"role": "user", "content": body["input"]}] if body.get("input") else []
    entries: list[Json] = body["input"]
    return entries


class Responses(Dialect):
    name, route, limit_key = "responses", ".*/responses(/compact)?", "max_output_tokens"
    id_key, reply_key = "call_id", "output"
    fallbacks: Sequence[Fallback] = (NO_TEMPERATURE,)

    def contents(self, body: Json) -> Iterator[Item | Unread]:
        yield from texts("system", body, "instructions")
        if body.get("prompt"):
            yield _STORED_PROMPT
        if not isinstance(body.get("input"), list):
            yield from texts("user", body, "input")
            return
        names = Names(body)
        for entry in body["input"]:
            kind, id = entry.get("type") or "message", str(entry.get("call_id") or "")
            if kind == "message":
                yield from texts(role_of(entry), entry, "content")
            elif _is_call(entry):
                yield _call(entry, names)
            elif kind in ("function_call_output", "custom_tool_call_output"):
                yield from result_texts(entry, "output", id)
            elif _NOT_RESULTS.fullmatch(kind):
                continue
            elif isinstance(entry.get("output"), str) or kind == "computer_call_output":
                yield from result_texts(entry, "output", id)
            else:
                yield from block_texts("user", entry)

    def offers(self, body: Json) -> Iterator[Offer]:
        return responses_tools.offers(body)

    def unguarded(self, body: Json) -> list[str]:
        return responses_tools.unguarded(body)

    def schema(self, body: Json) -> Json | None:
        wanted = (body.get("text") or {}).get("format") or {}
        return {"type": "object"} if wanted.get("type") == "json_object" else wanted.get("schema")

    def compose(self, turns: Sequence[Turn]) -> Json:
        return {"input": [{"role": turn.role, "content": turn.text} for turn in turns]}

    def add_profile(self, body: Json, text: str) -> None:
        body["instructions"] = text

    def add_tool(self, body: Json, tool: ToolSpec) -> None:
        body["tools"] = [*(body.get("tools") or ()), write_tool(tool)]

    def withdraw(self, body: Json, offer: Offer) -> None:
        super().withdraw(body, offer)
        responses_tools.drop_empty_lists(body)

    def result(self, call: Item, text: str) -> Json:
        kind = call.holder["type"]
        if kind == f"{SEARCH}_call":
            found: Json = {"type": f"{SEARCH}_output", "execution": "client", "tools": []}
            return found | {"call_id": call.call_id}
        return write_result(call.call_id, text, kind)

    def extend(self, body: Json, response: Json, results: list[Json], words: str) -> None:
        entries, output = conversation(body), response.get("output") or []
        if body.get("conversation"):  # The provider has added the input and the output to it.
            entries.clear()
        elif body.get("store") is False:  # An id would name an item that the provider did not keep.
            entries += [
                entry if entry["type"] not in ("message", *_CALLS) else without(entry, "id")
                for entry in output
                if entry["type"] != "reasoning" or is_self_contained(entry)
            ]
        else:
            entries += output
        entries += results + ([{"role": "user", "content": words}] if words else [])

    def continues(self, body: Json) -> str:
        return _conversation_id(body) or str(body.get("previous_response_id") or "")

    def histories_after(self, body: Json, response: Json) -> list[str]:
        held = [*super().histories_after(body, response), _conversation_id(body)]
        return list(filter(None, held))

    def lead_with(self, body: Json, results: list[Json]) -> None:
        conversation(body)[:0] = results

    def read(self, response: Json) -> Reply:
        if not (calls := self.calls(response, {})):
            return read_response(response)
        plain = [write_call(item.call) for item in calls]
        return read_response(response | {"output": others(response["output"], calls) + plain})

    def write(self, reply: Reply, id: str, model: str) -> Json:
        output: list[Json] = [
            write_call(call) | {"id": f"fc_{call.id}", "status": "completed"}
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

    def as_declared(self, response: Json, body: Json) -> None:
        offered = {offer.spec.name: offer for offer in self.offers(body) if not offer.is_group}
        for entry in response["output"]:
            if entry["type"] != "function_call" or not (offer := offered.get(entry["name"])):
                continue
            if offer.entry["type"] == SEARCH:
                del entry["name"]
                arguments = read_object(entry["arguments"]) or {}
                entry |= {"type": f"{SEARCH}_call", "execution": "client", "arguments": arguments}
                continue
            entry["name"] = offer.entry["name"]
            entry |= {"namespace": offer.group} if offer.group else {}
            if offer.spec.parameters is FREE_TEXT:
                entry |= {"type": "custom_tool_call", "input": free_text(entry.pop("arguments"))}

    def words(self, choice: Json) -> list[Item]:
        messages = (entry for entry in choice.get("output") or () if entry["type"] == "message")
        parts = (part for message in messages for part in message.get("content") or ())
        return [Item("assistant", part, _text_key(part)) for part in parts]

    def calls(self, choice: Json, body: Json) -> list[Item]:
        names = Names(body)
        return [_call(entry, names) for entry in choice.get("output") or () if _is_call(entry)]

    def drop_calls(self, choice: Json, calls: Sequence[Item]) -> None:
        choice["output"] = others(choice["output"], calls)

    def events(self, response: Json, body: Json) -> Iterator[Event]:
        for number, (kind, fields) in enumerate(_stream(response)):
            name = f"response.{kind}"
            yield name, {"type": name, "sequence_number": number, **fields}


def write_tool(tool: ToolSpec) -> Json:
    """This API is strict unless told otherwise, and would make optional arguments required."""
    described = {"description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "name": tool.name, **described, "strict": False}


def write_call(call: ToolCall) -> Json:
    named = {"call_id": call.id, "name": call.name}
    return {"type": "function_call", **named, "arguments": call.arguments}


def write_result(call_id: str, text: str, kind: str = "function_call") -> Json:
    return {"type": f"{kind}_output", "call_id": call_id, "output": text}


def read_response(response: Json) -> Reply:
    """Parse a response. Raises `ProviderFailed` if it holds no answer from the model."""
    stop = _stop(response)
    output, usage = response["output"] or (), response.get("usage") or {}
    parts = [p for entry in output if entry["type"] == "message" for p in entry["content"] or ()]
    texts = [
        part[key] for part in parts for key in ("text", "refusal") if part.get(key) is not None
    ]
    has_acted = any(entry["type"] not in ("message", "reasoning") for entry in output)
    if stop == "end" and not (texts or has_acted):
        raise NoContent
    thoughts = [
        part["text"]
        for entry in output
        if entry["type"] == "reasoning"
        for part in entry.get("summary") or entry.get("content") or ()
    ]
    return Reply(
        text="".join(texts),
        tool_calls=tuple(
            ToolCall(entry["name"], entry["arguments"] or "{}", entry["call_id"])
            for entry in output
            if entry["type"] == "function_call"
        ),
        reasoning="\n".join(thoughts),
        stop=stop,
        input_tokens=int(usage.get("input_tokens") or 0),
        output_tokens=int(usage.get("output_tokens") or 0),
    )


def _stop(response: Json) -> Stop:
    status = response.get("status") or "completed"
    cause = (response.get("incomplete_details") or {}).get("reason")
    if response.get("error") or not (status == "completed" or (status == "incomplete" and cause)):
        raise ProviderFailed(f"the response failed, with the status {status!r}")
    return stop_of(cause)


def _is_call(entry: Json) -> bool:
    return entry.get("type") in _CALLS and entry.get("execution") != "server"


def _call(entry: Json, names: Names) -> Item:
    is_search = entry["type"] == f"{SEARCH}_call"
    tool = SEARCH if is_search else names.of(str(entry["name"]), entry.get("namespace") or "")
    key, id = _CALLS[entry["type"]], str(entry.get("call_id") or "")
    return Item("assistant", entry, key, call_id=id, tool=tool, entry=entry)


def _conversation_id(body: Json) -> str:
    given = body.get("conversation") or ""
    return str(given.get("id") or "") if isinstance(given, dict) else str(given)


def is_self_contained(reasoning: Json) -> bool:
    """Whether a reasoning item can be sent back to a provider that has stored nothing."""
    return bool(reasoning.get("encrypted_content") or reasoning.get("content"))


def _text_key(part: Json) -> str:
    return "text" if "text" in part else "refusal"


def _stream(response: Json) -> Iterator[tuple[str, Json]]:
    started: Json = {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    yield "created", started
    yield "in_progress", started
    for index, entry in enumerate(response.get("output") or ()):
        kind, where = entry["type"], {"item_id": entry.get("id"), "output_index": index}
        blank: Json = {"content": []} if kind == "message" else {}
        blank |= {_CALLS[kind]: ""} if kind in _STREAMED else {}
        yield "output_item.added", {"output_index": index, "item": entry | blank}
        if kind in _STREAMED:
            arguments = entry.get(_CALLS[kind]) or ""
            yield f"{_STREAMED[kind]}.delta", where | {"delta": arguments}
            done = {"name": entry["name"], _CALLS[kind]: arguments}
            yield f"{_STREAMED[kind]}.done", where | done
        for place, part in enumerate(entry.get("content") or () if kind == "message" else ()):
            key, at = _text_key(part), where | {"content_index": place}
            yield "content_part.added", at | {"part": part | {key: ""}}
            yield f"{part['type']}.delta", at | {"delta": part.get(key) or "", "logprobs": []}
            yield f"{part['type']}.done", at | {key: part.get(key) or "", "logprobs": []}
            yield "content_part.done", at | {"part": part}
        yield "output_item.done", {"output_index": index, "item": entry}
    usual = "failed" if response.get("error") else "completed"
    yield response.get("status") or usual, {"response": response}
