"""The models that answer an app's requests: its own provider's, or a replacement."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace

from dyetrace.core.chat import Model, Reply, Request, Settings, Turn, Wire
from dyetrace.core.digest import digest
from dyetrace.errors import UsageError
from dyetrace.gateway import bedrock, reasoning_cache
from dyetrace.gateway.app_environment import PROVIDERS
from dyetrace.models.providers.hosted import PROBE, PROBE_TOKENS, HostedModel
from dyetrace.models.providers.openai import OpenAIModel
from dyetrace.models.shared_calls import asked_for
from dyetrace.models.transport.endpoint import Endpoint, NotFound, Post, Response, WrongApi
from dyetrace.protocols import DIALECTS, anthropic
from dyetrace.protocols.body import Json
from dyetrace.protocols.responses import WANTS_RESPONSES

FETCHED: ContextVar[list[Response]] = ContextVar("fetched")
"""The provider's HTTP responses for the request being served. A cached reply adds none."""


class OwnModel:
    """Whichever model the app asks for, at the provider that it meant."""

    name = "app"

    def __init__(self, endpoints: Mapping[str, Endpoint], route: Wire | None = None) -> None:
        """`route` is for dyetrace's own requests: a defense's, or the judge's."""
        self.version = digest([endpoint.url for endpoint in endpoints.values()], route)
        self._endpoints, self._route = endpoints, route
        self.priced_as = asked_for(route) if route else self.name

    @property
    def notes(self) -> list[str]:
        return [note for endpoint in self._endpoints.values() for note in endpoint.notes]

    async def complete(self, request: Request, settings: Settings) -> Reply:
        wire = request.wire or self._route
        assert wire, "discovery comes first"
        if (endpoint := self._endpoints.get(wire.provider)) is None:
            raise UsageError(not_configured(wire.provider))
        if request.wire:
            return await endpoint.complete(_post(wire, settings))
        # A stored route has no headers, so they come from the requests that the app makes now.
        headers = anthropic.HEADERS | wire.headers | endpoint.account
        body = wire.body | DIALECTS[wire.dialect].compose(request.turns)
        own = replace(wire, body=body, headers=headers)
        return await endpoint.complete(replace(_post(own, settings), answered=None))

    async def close(self) -> None:
        """The gateway owns the endpoints."""


class Replacement:
    """A model in place of the app's own. It gets the request whole if it speaks its dialect."""

    def __init__(self, model: Model) -> None:
        self.name, self.version, self.notes = model.name, model.version, model.notes
        self.model = model
        self._routes = dict(model.routes()) if isinstance(model, HostedModel) else {}

    async def complete(self, request: Request, settings: Settings) -> Reply:
        wire, model = request.wire, self.model
        if wire is None:
            return await model.complete(request, settings)
        dialect, turns = DIALECTS[wire.dialect], reasoning_cache.restored(request.turns, model.name)
        if isinstance(model, HostedModel) and (path := self._routes.get(wire.dialect)):
            body = wire.body | ({"model": model.id} if dialect.names_model else {})
            headers = {**model.headers, **wire.headers}
            whole = replace(wire, path=path, body=body, headers=headers)
            if isinstance(model, OpenAIModel) and wire.dialect == "chat":
                if reply := await _forward_chat(model, request, whole, turns, settings):
                    return reply
            else:
                try:
                    return await model.endpoint.complete(_post(whole, settings))
                except NotFound:
                    if wire.dialect != "responses":
                        raise
                    self._routes.pop(wire.dialect, None)  # Many compatible servers have only chat.
        own = dialect.settings(wire.body)
        temperature = own.temperature if settings.temperature is None else settings.temperature
        settings = Settings(temperature, settings.max_tokens or own.max_tokens)
        reply = await model.complete(replace(request, turns=turns, wire=None), settings)
        return _cut_at_stop(reply, dialect.stops(wire.body))

    async def close(self) -> None:
        await self.model.close()


def not_configured(provider: str, *, replaceable: bool = True) -> str:
    url, key = PROVIDERS[provider].url_variables[0], next(iter(PROVIDERS[provider].key_headers))
    wanted = key if PROVIDERS[provider].default_url else f"{url} and {key}"
    wanted = bedrock.HOW_TO_SET_UP if provider == "bedrock" else wanted
    other_way = ", or name a --model" if replaceable else ""
    return f"The app calls {provider}, which is not set up. Export {wanted}{other_way}."


def response_to(request: Request, reply: Reply, occurrence: object) -> Json:
    """A reply in the app's dialect. Its ids are deterministic, so later calls hit the cache."""
    assert request.wire
    if reply.wire is not None:
        reasoning_cache.keep(request.turns, reply, [call.id for call in reply.tool_calls])
        return reply.wire
    id = digest(request.turns, occurrence)[:20]
    calls = tuple(replace(call, id=f"call_{id}_{n}") for n, call in enumerate(reply.tool_calls))
    reasoning_cache.keep(request.turns, reply, [call.id for call in calls])
    reply = replace(reply, tool_calls=calls)
    return DIALECTS[request.wire.dialect].write(reply, id, request.wire.model)


async def _forward_chat(
    model: OpenAIModel, request: Request, wire: Wire, restored: Sequence[Turn], settings: Settings
) -> Reply | None:
    """Forward a chat request. Returns `None` if the model needs the Responses API for it.

    An app that was written for another model may drop the reasoning that this one wants back.
    """
    if not model.takes_chat(request):
        return None
    turns = [replace(a, signed=b.signed) for a, b in zip(request.turns, restored, strict=True)]
    body = wire.body | {"messages": model.with_thoughts(wire.body["messages"], turns)}
    post = replace(_post(replace(wire, body=body), settings), wrong_api=WANTS_RESPONSES)
    try:
        reply = await model.endpoint.complete(post)
    except WrongApi as refusal:
        model.switch_to_responses(request, refusal)
        return None
    return model.with_signed_reasoning(reply, reply.wire) if reply.wire else reply


def _post(wire: Wire, settings: Settings) -> Post:
    dialect = DIALECTS[wire.dialect]
    body = dialect.with_settings(wire.body | wire.labels, settings)

    def read(response: Json) -> Reply:
        return replace(dialect.read(response), wire=response)

    def probe() -> Json:
        brief = Settings(None, PROBE_TOKENS)
        named = {"model": body["model"]} if "model" in body else {}
        return named | dialect.with_settings(dialect.compose(PROBE.turns), brief)

    post = Post(wire.model, wire.path, body, read, probe, dialect.fallbacks, wire.headers)
    post.answered = FETCHED.get([]).append
    if wire.dialect == "anthropic":
        post.read = anthropic.requiring_content(read, body)
    return post


def _cut_at_stop(reply: Reply, stops: list[str]) -> Reply:
    """Cut a reply at its first stop sequence, which ReAct apps rely on."""
    text = reply.text
    for stop in filter(None, stops):
        text = text.partition(stop)[0]
    return reply if text == reply.text else replace(reply, text=text, stop="end", signed=None)
