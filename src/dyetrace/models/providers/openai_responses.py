"""OpenAI's Responses API, for a model that refuses a request on Chat Completions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dyetrace.core.chat import Reply, Request, Settings, Turn
from dyetrace.models.message_normalization import with_calls
from dyetrace.models.providers.hosted import PROBE, PROBE_TOKENS, HostedModel
from dyetrace.models.transport.endpoint import Post
from dyetrace.protocols import responses
from dyetrace.protocols.body import Json, as_object, sampling, without
from dyetrace.protocols.request_fallbacks import LOWER_LIMIT, NO_TEMPERATURE, Fallback, refusal_of


def _without_reasoning(body: Json) -> Json:
    """Drop reasoning, and all ids: the API rejects an item's id without its reasoning."""
    items = [without(item, "id") for item in body["input"] if item.get("type") != "reasoning"]
    return body | {"input": items}


def _with_higher_limit(body: Json, least: str) -> Json:
    if "max_output_tokens" not in body:
        return body
    return body | {"max_output_tokens": max(body["max_output_tokens"], int(least))}


_FALLBACKS = (
    NO_TEMPERATURE,
    LOWER_LIMIT,
    Fallback(
        r"max_output_tokens.*Expected a value (?:>|\\u003e)= (\d+)",
        _with_higher_limit,
        "takes no token limit under {0}; that limit was sent instead",
    ),
    Fallback(
        refusal_of("encrypted.content"),
        lambda body: without(body, "include"),
        "has no encrypted reasoning; none was asked for",
    ),
    Fallback(
        "invalid_encrypted_content|encrypted content.* could not be|without its required",
        _without_reasoning,
        "refused its earlier reasoning; it went on without",
        lasting=False,
    ),
)


@dataclass(frozen=True)
class ResponsesClient:
    """A stateless client: each request holds the whole conversation, with its reasoning."""

    model: HostedModel

    async def complete(self, request: Request, settings: Settings) -> Reply:
        model, body = self.model, self._write(request, settings)
        path = model.routes()["responses"]
        post = Post(model.id, path, body, self._read, self._probe, _FALLBACKS)
        return await model.endpoint.complete(post)

    def _write(self, request: Request, settings: Settings) -> Json:
        body: Json = {
            "model": self.model.id,
            "input": [item for turn in request.turns for item in self._items(turn)],
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        if request.tools:
            tools = (replace(tool, parameters=as_object(tool.parameters)) for tool in request.tools)
            body["tools"] = list(map(responses.write_tool, tools))
        if request.must_call:
            named = {"type": "function", "name": request.must_call}
            body["tool_choice"] = "required" if request.must_call == "*" else named
        if schema := request.schema:
            schema = as_object(schema) if schema.get("type") == "object" else schema
            wanted = {"type": "json_schema", "name": "reply", "schema": schema}
            body["text"] = {"format": wanted | {"strict": request.schema_in_prompt}}
        return body | sampling(settings, "max_output_tokens")

    def _items(self, turn: Turn) -> Iterator[Json]:
        calls = list(map(responses.write_call, turn.tool_calls))
        if turn.role == "tool":
            yield responses.write_result(turn.tool_call_id, turn.text)
        elif isinstance(signed := self.model.signed_parts(turn), dict):
            yield from with_calls(signed["output"], "function_call", calls)
        else:
            if turn.text or not calls:
                yield {"role": turn.role, "content": turn.text}
            yield from calls

    def _read(self, response: Json) -> Reply:
        reply, output = responses.read_response(response), response["output"] or []
        thoughts = [item for item in output if item["type"] == "reasoning"]
        # The API takes back neither reasoning that is only an id, nor a turn that ends in it.
        is_whole = all(map(responses.is_self_contained, thoughts))
        if not (thoughts and is_whole) or output[-1]["type"] == "reasoning":
            return reply
        items = [without(item, "status") if item in thoughts else item for item in output]
        return replace(reply, signed=self.model.sign({"output": items}))

    def _probe(self) -> Json:
        return self._write(PROBE, Settings(None, PROBE_TOKENS))
