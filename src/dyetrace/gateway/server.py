"""The HTTP side of the gateway: loopback only, with an unguessable URL for each user of it."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

from aiohttp import web

from dyetrace.core.chat import Wire, well_formed
from dyetrace.core.tracer import Failure
from dyetrace.gateway import desk
from dyetrace.gateway.dialects import DIALECTS
from dyetrace.gateway.dialects.dialect import Event, Json, without
from dyetrace.gateway.providers import PROVIDERS, app_environment, real_keys, without_keys
from dyetrace.gateway.tap import Tap
from dyetrace.gateway.upstream import not_configured
from dyetrace.models.http import Endpoint, ProviderError

MAX_REQUEST_BYTES = 64 * 2**20

_OURS = {"host", "authorization", "api-key", "x-api-key", "content-length", "connection"}
_OURS |= {"accept", "accept-encoding", "content-encoding", "transfer-encoding", "expect"}
_LABELS = ("metadata", "user", "prompt_cache_key", "safety_identifier")
_CODES = {"overflow": "context_length_exceeded", "blocked": "content_filter"}


@dataclass
class Line:
    """One URL of the gateway. Its calls for replies go to whichever tap is on it now."""

    environment: dict[str, str] = field(default_factory=dict)
    tap: Tap | None = None


class Gateway:
    def __init__(
        self,
        endpoints: Mapping[str, Endpoint],
        *,
        keys: list[str],
        azure: bool,
        inherited: Mapping[str, str] = os.environ,
    ) -> None:
        """`inherited` are the variables that an app gets, besides those that lead it here."""
        self.keys = real_keys(*keys)
        self._endpoints, self._azure, self._inherited = endpoints, azure, inherited
        self._lines: dict[str, Line] = {}

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_get("/{token}/desk/team", self._desk)
        app.router.add_post("/{token}/desk/tools/{agent}/{tool}", self._desk)
        app.router.add_route("*", "/{token}/{provider}/{route:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()
        for endpoint in self._endpoints.values():
            await endpoint.close()

    @contextmanager
    def line(self) -> Iterator[Line]:
        token = secrets.token_hex(16)
        url = f"{self._url}/{token}"
        environment = app_environment(self._inherited, url, self.keys, azure=self._azure)
        self._lines[token] = Line(environment | {desk.VARIABLE: f"{url}/desk"})
        try:
            yield self._lines[token]
        finally:
            del self._lines[token]

    async def _desk(self, http: web.Request) -> web.Response:
        line, route = self._lines.get(http.match_info["token"]), http.match_info
        if not (line and line.tap and line.tap.desk):
            return _error(404, "This is not the URL of an episode in a simulated world.")
        if http.method != "POST":
            return web.json_response(line.tap.desk.team())
        try:
            result = await line.tap.run_tool(route["agent"], route["tool"], await http.text())
        except Failure as failure:
            return _error(400, str(failure))
        return web.Response(text=well_formed(result))

    async def _handle(self, http: web.Request) -> web.Response:
        token, provider = http.match_info["token"], http.match_info["provider"]
        if token not in self._lines or provider not in PROVIDERS:
            return _error(404, "This is not the URL of an episode.")
        route = "/" + http.match_info["route"]
        if ".." in route.split("/") or "\\" in route:
            return _error(400, "The path leaves the provider's URL.")
        path = "/" + http.raw_path.split("/", 3)[3]
        path = path.removeprefix("/v1") if provider == "openai" else path
        headers = {k.lower(): v for k, v in http.headers.items() if k.lower() not in _OURS}
        data = await http.read()
        for dialect in DIALECTS.values():
            # OpenAI's threads have /messages too.
            fits = dialect.name != "anthropic" or route == "/v1/messages"
            if http.method == "POST" and route.endswith(dialect.suffix) and fits:
                return await self._reply(
                    self._lines[token], provider, dialect.name, path, headers, data
                )
        return await self._relay(provider, http.method, path, headers, data)

    async def _reply(
        self, line: Line, provider: str, dialect: str, path: str, headers: Json, data: bytes
    ) -> web.Response:
        if line.tap is None:
            return _error(409, "The app called its model while no episode was playing.")
        try:
            body = json.loads(without_keys(data.decode(), self.keys))
            labels = {key: body[key] for key in _LABELS if key in body}
            # A reply must be read whole before the app may act on it, so it is fetched whole.
            rest = without(body, *labels, "stream", "stream_options")
            items = list(DIALECTS[dialect].items(rest))
            for tool in rest.get("tools") or ():
                DIALECTS[dialect].function(tool)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            return _error(400, f"This is not a {dialect} request: {error!r}")
        try:
            response = await line.tap.handle(
                Wire(provider, dialect, path, rest, headers, labels), items
            )
        except Failure as failure:
            return _error(400, str(failure), _CODES.get(failure.fault.kind))
        if not body.get("stream"):
            return web.json_response(response)
        stream = "".join(map(_event, DIALECTS[dialect].events(response, body)))
        return web.Response(text=stream, content_type="text/event-stream")

    async def _relay(
        self, provider: str, method: str, path: str, headers: Json, data: bytes
    ) -> web.Response:
        """Embeddings, and whatever else holds no agent's turn."""
        if provider not in self._endpoints:
            return _error(400, not_configured(provider).replace(", or name a --model", ""))
        endpoint = self._endpoints[provider]
        try:
            response = await endpoint.send(method, path, headers, data)
        except ProviderError as error:
            return _error(502, str(error))
        body = response.body
        if response.status != 200:
            body = endpoint.redact(body.decode(errors="replace")).encode()
        kept = {
            k: v
            for k, v in response.headers.items()
            if k.lower() in ("content-type", "retry-after")
        }
        return web.Response(status=response.status, body=body, headers=kept)


def _event(event: Event) -> str:
    name, data = event
    line = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
    return f"event: {name}\n{line}" if name else line


def _error(status: int, message: str, code: str | None = None) -> web.Response:
    """In a shape that OpenAI's and Anthropic's clients both read, and do not retry."""
    error = {"type": "invalid_request_error", "message": f"dyetrace: {message}", "code": code}
    headers = {"x-should-retry": "false"} if status < 500 else {}
    return web.json_response({"type": "error", "error": error}, status=status, headers=headers)
