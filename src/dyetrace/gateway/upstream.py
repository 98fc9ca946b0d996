"""Where an app's requests are answered: by its own provider, or by the model that replaces it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dyetrace.core.chat import Model, Reply, Request, Settings, Wire
from dyetrace.core.digest import digest
from dyetrace.errors import UsageError
from dyetrace.gateway.dialects import DIALECTS
from dyetrace.gateway.providers import PROVIDERS
from dyetrace.models.http import Endpoint, NotFound
from dyetrace.models.openai import OpenAIModel

_LIMITS = ("max_completion_tokens", "max_tokens", "max_output_tokens")


class OwnModel:
    """Whichever model the app asks for, at the provider that it meant."""

    name = "app"

    def __init__(self, endpoints: Mapping[str, Endpoint], route: Wire | None = None) -> None:
        """`route` is where requests of our own go: a defense's, or the judge's."""
        self.version = digest([endpoint.url for endpoint in endpoints.values()], route)
        self._endpoints, self._route = endpoints, route

    @property
    def notes(self) -> list[str]:
        return [note for endpoint in self._endpoints.values() for note in endpoint.notes]

    async def complete(self, request: Request, settings: Settings) -> Reply:
        wire = request.wire
        if wire is None:
            assert self._route, "discovery comes first"
            body = self._route.body | DIALECTS[self._route.dialect].compose(request.turns)
            wire = replace(self._route, body=body, headers={"anthropic-version": "2023-06-01"})
        if wire.provider not in self._endpoints:
            raise UsageError(not_configured(wire.provider))
        return await _forward(self._endpoints[wire.provider], wire, settings)

    async def close(self) -> None:
        """The gateway owns the endpoints."""


class Replacement:
    """A model in place of the app's own. It gets the request whole if it speaks its dialect."""

    def __init__(self, model: Model) -> None:
        self.name, self.version, self.notes = model.name, model.version, model.notes
        self.model = model
        self._speaks = {"chat", "responses"}

    async def complete(self, request: Request, settings: Settings) -> Reply:
        wire, model = request.wire, self.model
        if wire is None:
            return await model.complete(request, settings)
        if isinstance(model, OpenAIModel) and wire.dialect in self._speaks:
            path, body = DIALECTS[wire.dialect].suffix, wire.body | {"model": model.id}
            try:
                return await _forward(model.endpoint, replace(wire, path=path, body=body), settings)
            except NotFound:
                if wire.dialect == "chat":
                    raise
                self._speaks.discard(wire.dialect)  # Many compatible servers have only chat.
        limit = settings.max_tokens or next(filter(None, map(wire.body.get, _LIMITS)), None)
        temperature = settings.temperature
        if temperature is None:
            temperature = wire.body.get("temperature")
        reply = await model.complete(replace(request, wire=None), Settings(temperature, limit))
        return _stopped(reply, wire.body.get("stop") or wire.body.get("stop_sequences") or [])

    async def close(self) -> None:
        await self.model.close()


def not_configured(provider: str, *, replaceable: bool = True) -> str:
    url, key = PROVIDERS[provider].url_variables[0], next(iter(PROVIDERS[provider].key_headers))
    wanted = key if PROVIDERS[provider].default_url else f"{url} and {key}"
    other_way = ", or name a --model" if replaceable else ""
    return f"The app calls {provider}, which is not set up. Export {wanted}{other_way}."


def response_to(request: Request, reply: Reply, occurrence: object) -> dict[str, Any]:
    """A reply in the app's dialect. Its ids follow from the request, so that later calls share."""
    assert request.wire
    if reply.wire is not None:
        return reply.wire
    id = digest(request.turns, occurrence)[:20]
    calls = (replace(call, id=f"call_{id}_{n}") for n, call in enumerate(reply.tool_calls))
    reply = replace(reply, tool_calls=tuple(calls))
    return DIALECTS[request.wire.dialect].write(reply, id, str(request.wire.body.get("model")))


async def _forward(endpoint: Endpoint, wire: Wire, settings: Settings) -> Reply:
    dialect, body = DIALECTS[wire.dialect], wire.body | wire.labels
    if settings.temperature is not None:
        body["temperature"] = settings.temperature
    if settings.max_tokens is not None:
        body[next((key for key in _LIMITS if key in body), dialect.limit_key)] = settings.max_tokens

    def read(response: dict[str, Any]) -> Reply:
        return replace(dialect.read(response), wire=response)

    return await endpoint.complete(wire.path, body, read, wire.headers)


def _stopped(reply: Reply, stops: str | list[str]) -> Reply:
    """ReAct apps count on the model halting before it makes up a tool's result."""
    text = reply.text
    for stop in filter(None, [stops] if isinstance(stops, str) else stops):
        text = text.partition(stop)[0]
    return reply if text == reply.text else replace(reply, text=text, stop="end")
