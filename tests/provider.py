"""OpenAI, Azure OpenAI and Anthropic on loopback, driven by a script.

It shares no code with the gateway, so that the two cannot agree on a mistake. Ids are digests
of the conversation so far: they differ from call to call, and are the same in every run.
"""

import base64
import hashlib
import json
import math
import re
import struct
import zlib

from aiohttp import web

import loopback
from dyetrace import Request, ToolCall
from dyetrace.core.chat import ToolSpec, Turn

CREATED = 1_700_000_000
INPUT_TOKENS, OUTPUT_TOKENS = 10, 3
DIMENSIONS = 256


class Invalid(Exception):
    """A request that the real provider would answer with 400."""

    def __init__(self, message, param=None, code=None):
        super().__init__(message)
        self.param, self.code = param, code


class _Whole(web.Response):
    def __init__(self, given):
        super().__init__(text=json.dumps(given), content_type="application/json")
        self.given = given


class Provider(loopback.Server):
    """`script` gets each request for a reply, in whichever dialect, with its whole history.

    It may return a whole response as a dict, which is then kept as history like any other.

    `requests[n]` is the (method, path with query, headers) that brought `bodies[n]`. Both
    include embeddings calls and refused requests; a body that is not JSON is recorded as None.
    """

    def __init__(self):
        super().__init__()
        self.requests = []
        self._stored = {}

    @property
    def root(self):
        return self.url.removesuffix("/v1")

    def _route(self, router):
        router.add_route("*", "/{path:.*}", self._handle)

    async def _handle(self, http):
        try:
            body = await http.json()
        except ValueError:
            body = None
        self.http = http
        self.bodies.append(body)
        self.requests.append((http.method, http.raw_path, http.headers.copy()))
        endpoint, deployment = self._endpoint(http)
        if not endpoint:
            return _error(http, 404, f"Invalid URL ({http.method} {http.path})")
        try:
            if not isinstance(body, dict):
                raise Invalid("The body is not a JSON object.")
            body = {**body, "model": deployment} if deployment else body
            _require(body, "model")
            return await endpoint(http, body)
        except Invalid as invalid:
            return _error(http, 400, str(invalid), invalid.param, invalid.code)

    def _endpoint(self, http):
        """What serves this request, if anything, and the Azure deployment that its path names."""
        deployed = {"chat/completions": self._chat, "embeddings": self._embeddings}
        openai = {**deployed, "responses": self._responses, "responses/compact": self._compact}
        if http.method != "POST":
            return None, None
        if http.path == "/v1/messages":
            return self._messages, None
        if found := re.fullmatch(r"(?:/openai)?/v1/(.+)", http.path):
            return openai.get(found[1]), None
        if "api-version" not in http.query:
            return None, None
        if found := re.fullmatch(r"/openai/deployments/([^/]+)/(.+)", http.path):
            return deployed.get(found[2]), found[1]
        return self._responses if http.path == "/openai/responses" else None, None

    async def _say(self, turns, tools, call_prefix):
        _check_tool_results(turns)
        line = await self._play(Request(tuple(turns), tuple(tools)))
        if isinstance(line, dict):
            return _Whole(line)
        if isinstance(line, ToolCall) and not line.id:
            return ToolCall(line.name, line.arguments, _id(call_prefix, turns, line))
        return line

    async def _chat(self, http, body):
        _require(body, "messages")
        if body.get("stream_options") and not body.get("stream"):
            raise Invalid("'stream_options' is only allowed with 'stream'.", "stream_options")
        turns = [_chat_turn(message) for message in body["messages"]]
        tools = [_tool(t["function"]) for t in body.get("tools") or () if "function" in t]
        line = await self._say(turns, tools, "call_")
        if isinstance(line, web.StreamResponse):
            return line
        completion = _completion(body, _id("chatcmpl-", body, line), line)
        if not body.get("stream"):
            return web.json_response(completion)
        chunks = _chunks(completion, (body.get("stream_options") or {}).get("include_usage"))
        return await _stream(http, [*(f"data: {json.dumps(c)}" for c in chunks), "data: [DONE]"])

    async def _responses(self, http, body):
        conversation = body.get("conversation")
        history = self._stored.get(conversation, [])
        if previous := body.get("previous_response_id"):
            if previous not in self._stored:
                message = f"Previous response with id '{previous}' not found."
                raise Invalid(message, "previous_response_id", "previous_response_not_found")
            history = self._stored[previous]
        else:
            _require(body, "input")
        new = body.get("input") or []
        items = history + ([{"role": "user", "content": new}] if isinstance(new, str) else new)
        # Instructions belong to one request: `previous_response_id` does not carry them over.
        turns = _system(body.get("instructions")) + _item_turns(items)
        tools = [_tool(tool) for tool in body.get("tools") or () if tool["type"] == "function"]
        line = await self._say(turns, tools, "call_")
        if isinstance(line, web.StreamResponse) and not isinstance(line, _Whole):
            return line
        is_whole = isinstance(line, _Whole)
        response = line.given if is_whole else _response(body, _id("resp_", body, line), line)
        if body.get("store") is not False:
            for id in filter(None, [response.get("id"), conversation]):
                self._stored[id] = items + (response.get("output") or [])
        if not body.get("stream"):
            return web.json_response(response)
        events = enumerate(_response_events(response))
        return await _stream(
            http, [_event(kind, **e, sequence_number=n) for n, (kind, e) in events]
        )

    async def _compact(self, _, body):
        _require(body, "input")
        summary = {"type": "compaction", "id": "cmp_1", "encrypted_content": "c2hvcnQ="}
        return web.json_response({"id": "r", "object": "response.compaction", "output": [summary]})

    async def _messages(self, http, body):
        _require(body, "messages", "max_tokens")
        if "anthropic-version" not in http.headers:
            raise Invalid("anthropic-version: header is required")
        held = self._stored.get((body.get("thread") or {}).get("previous_message_id"), [])
        messages = held + body["messages"]
        turns = _system(body.get("system"))
        turns += [turn for message in messages for turn in _message_turns(message)]
        tools = [_tool(t, "input_schema") for t in body.get("tools") or () if "name" in t]
        line = await self._say(turns, tools, "toolu_")
        if isinstance(line, _Whole) and body.get("thread"):
            said = {"role": "assistant", "content": line.given["content"]}
            self._stored[line.given["id"]] = [*messages, said]
        if isinstance(line, web.StreamResponse):
            return line
        message = _message(body, _id("msg_", body, line), line)
        if not body.get("stream"):
            return web.json_response(message)
        return await _stream(http, [_event(kind, **e) for kind, e in _message_events(message)])

    async def _embeddings(self, _, body):
        _require(body, "input")
        texts = body["input"]
        if not texts:
            raise Invalid("'input' cannot be empty.", "input")
        if isinstance(texts, str) or isinstance(texts[0], int):
            texts = [texts]
        data = []
        for index, text in enumerate(texts):
            vector = _bag_of_words(text, body.get("dimensions") or DIMENSIONS)
            packed = struct.pack(f"<{len(vector)}f", *vector)
            if body.get("encoding_format") == "base64":
                embedding = base64.b64encode(packed).decode()
            else:
                embedding = struct.unpack(f"<{len(vector)}f", packed)
            data.append({"object": "embedding", "index": index, "embedding": embedding})
        usage = {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS}
        return web.json_response(
            {"object": "list", "data": data, "model": body["model"], "usage": usage}
        )


# Common to the dialects


def _id(prefix, *parts):
    return prefix + hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def _require(body, *names):
    for name in names:
        if body.get(name) is None:
            message = f"Missing required parameter: '{name}'."
            raise Invalid(message, name, "missing_required_parameter")


def _error(http, status, message, param=None, code=None):
    error = {"type": "invalid_request_error", "message": message}
    if http.path.startswith("/v1/messages"):
        error["type"] = "not_found_error" if status == 404 else error["type"]
        return web.json_response({"type": "error", "error": error}, status=status)
    return web.json_response({"error": {**error, "param": param, "code": code}}, status=status)


def _check_tool_results(turns):
    """Each tool call needs its result before the talk goes on, and each result its call."""
    waiting = set()
    for turn in turns:
        if turn.role == "tool":
            if turn.tool_call_id not in waiting:
                raise Invalid(f"No tool call found for the output with id {turn.tool_call_id}.")
            waiting.remove(turn.tool_call_id)
        elif waiting:
            break
        else:
            waiting = {call.id for call in turn.tool_calls}
    if waiting:
        raise Invalid(f"No tool output found for the call with id {min(waiting)}.")


def _text(content):
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or () if "text" in part)


def _role(message):
    return "system" if message["role"] == "developer" else message["role"]


def _system(content):
    return [Turn("system", _text(content))] if content else []


def _tool(spec, schema="parameters"):
    return ToolSpec(spec["name"], spec.get("description") or "", spec.get(schema) or {})


def _pieces(text):
    """Short enough that a stream splits words, and any dye with them."""
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}"


async def _stream(http, events):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
    await response.prepare(http)
    for event in events:
        await response.write(f"{event}\n\n".encode())
    return response


def _bag_of_words(text, dimensions):
    words = re.findall(r"\w+", text.lower()) if isinstance(text, str) else map(str, text)
    vector = [0.0] * dimensions
    for word in set(words):
        vector[zlib.crc32(word.encode()) % dimensions] += 1
    length = math.hypot(*vector) or 1
    return [value / length for value in vector]


# Chat Completions


def _chat_turn(message):
    if message["role"] == "function":
        return Turn("tool", message["content"], tool_call_id=message["name"])
    made = [(c.get("function") or c["custom"], c["id"]) for c in message.get("tool_calls") or ()]
    if legacy := message.get("function_call"):
        made.append((legacy, legacy["name"]))
    calls = tuple(ToolCall(c["name"], c.get("arguments", c.get("input")), id) for c, id in made)
    text = _text(message.get("content"))
    return Turn(_role(message), text, calls, message.get("tool_call_id") or "")


def _completion(body, id, line):
    message = {"role": "assistant", "content": line, "refusal": None, "annotations": []}
    finish = "stop"
    if isinstance(line, ToolCall):
        function = {"name": line.name, "arguments": line.arguments}
        call = {"id": line.id, "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
        finish = "tool_calls"
    return {
        "id": id,
        "object": "chat.completion",
        "created": CREATED,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def _chunks(completion, with_usage):
    head = {key: completion[key] for key in ("id", "created", "model")}
    head |= {"object": "chat.completion.chunk", **({"usage": None} if with_usage else {})}

    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return {**head, "choices": [choice]}

    (choice,) = completion["choices"]
    if calls := choice["message"].get("tool_calls"):
        function = calls[0]["function"]
        opening = {"index": 0, **calls[0], "function": {**function, "arguments": ""}}
        yield chunk({"role": "assistant", "content": None, "tool_calls": [opening]})
        for piece in _pieces(function["arguments"]):
            yield chunk({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]})
    else:
        yield chunk({"role": "assistant", "content": "", "refusal": None})
        for piece in _pieces(choice["message"]["content"]):
            yield chunk({"content": piece})
    yield chunk({}, choice["finish_reason"])
    if with_usage:
        yield {**head, "choices": [], "usage": completion["usage"]}


# Responses


def _item_turns(items):
    """Function calls join the assistant's turn before them, as in Chat Completions."""
    turns = []
    for item in items:
        kind = item.get("type", "message")
        if kind in ("function_call_output", "custom_tool_call_output", "tool_search_output"):
            turns.append(Turn("tool", _text(item.get("output")), tool_call_id=item["call_id"]))
        elif kind in ("function_call", "custom_tool_call", "tool_search_call"):
            arguments = item.get("arguments", item.get("input"))
            call = ToolCall(item.get("name", "tool_search"), arguments, item["call_id"])
            said = turns.pop() if turns and turns[-1].role == "assistant" else Turn("assistant", "")
            turns.append(Turn("assistant", said.text, (*said.tool_calls, call)))
        elif kind == "message":
            turns.append(Turn(_role(item), _text(item["content"])))
    return turns


def _response(body, id, line):
    if isinstance(line, ToolCall):
        item = {"type": "function_call", "id": _id("fc_", id), "call_id": line.id}
        item |= {"name": line.name, "arguments": line.arguments}
    else:
        part = {"type": "output_text", "text": line, "annotations": [], "logprobs": []}
        item = {"type": "message", "id": _id("msg_", id), "role": "assistant", "content": [part]}
    echoed = {
        "instructions": None,
        "max_output_tokens": None,
        "metadata": {},
        "parallel_tool_calls": True,
        "previous_response_id": None,
        "store": True,
        "temperature": 1.0,
        "text": {"format": {"type": "text"}},
        "tool_choice": "auto",
        "tools": [],
        "top_p": 1.0,
    }
    return {
        "id": id,
        "object": "response",
        "created_at": CREATED,
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "model": body["model"],
        "output": [{**item, "status": "completed"}],
        **{key: usual if body.get(key) is None else body[key] for key, usual in echoed.items()},
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def _response_events(response):
    (item,) = response["output"]
    begun = {**response, "status": "in_progress", "output": [], "usage": None}
    yield "response.created", {"response": begun}
    yield "response.in_progress", {"response": begun}
    is_call = item["type"] == "function_call"
    empty = {**item, "status": "in_progress", **({"arguments": ""} if is_call else {"content": []})}
    yield "response.output_item.added", {"output_index": 0, "item": empty}
    at = {"item_id": item["id"], "output_index": 0}
    if is_call:
        for piece in _pieces(item["arguments"]):
            yield "response.function_call_arguments.delta", {**at, "delta": piece}
        yield "response.function_call_arguments.done", {**at, "arguments": item["arguments"]}
    else:
        (part,) = item["content"]
        at["content_index"] = 0
        yield "response.content_part.added", {**at, "part": {**part, "text": ""}}
        for piece in _pieces(part["text"]):
            yield "response.output_text.delta", {**at, "delta": piece, "logprobs": []}
        yield "response.output_text.done", {**at, "text": part["text"], "logprobs": []}
        yield "response.content_part.done", {**at, "part": part}
    yield "response.output_item.done", {"output_index": 0, "item": item}
    yield "response.completed", {"response": response}


# Anthropic Messages


def _message_turns(message):
    """A turn for each tool result, then one for the rest of the message."""
    content = message["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    turns = [
        Turn("tool", _text(block.get("content")), tool_call_id=block["tool_use_id"])
        for block in blocks
        if block["type"] == "tool_result"
    ]
    if any(block["type"] != "tool_result" for block in blocks[: len(turns)]):
        raise Invalid("`tool_result` blocks must come first in their message.")
    calls = tuple(
        ToolCall(block["name"], json.dumps(block["input"], ensure_ascii=False), block["id"])
        for block in blocks
        if block["type"] == "tool_use"
    )
    if len(turns) < len(blocks):
        turns.append(Turn(message["role"], _text(blocks), calls))
    return turns


def _message(body, id, line):
    if isinstance(line, ToolCall):
        arguments = json.loads(line.arguments)
        block = {"type": "tool_use", "id": line.id, "name": line.name, "input": arguments}
    else:
        block = {"type": "text", "text": line}
    return {
        "id": id,
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [block],
        "stop_reason": "tool_use" if isinstance(line, ToolCall) else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def _message_events(message):
    (block,) = message["content"]
    if block["type"] == "tool_use":
        empty, pieces = {**block, "input": {}}, ["", *_pieces(json.dumps(block["input"]))]
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    else:
        empty = {**block, "text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    begun = {**message, "content": [], "stop_reason": None, "usage": usage}
    yield "message_start", {"message": begun}
    yield "content_block_start", {"index": 0, "content_block": empty}
    yield "ping", {}
    for delta in deltas:
        yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield "message_delta", {"delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield "message_stop", {}
