"""The guard's HTTP server: authentication, routing to conversations, and error responses."""

import asyncio
import hmac
import ipaddress
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from urllib.parse import unquote, urlsplit

from aiohttp import web

from dyetrace.core.chat import Wire, well_formed
from dyetrace.core.tracer import Failure
from dyetrace.errors import UsageError
from dyetrace.gateway.app_environment import PROVIDERS, base_path
from dyetrace.gateway.http_exchange import (
    CONVERSATION_HEADER,
    TASK_HEADER,
    application,
    error_response,
    relayed,
    respond,
)
from dyetrace.gateway.upstream import not_configured
from dyetrace.guard.conversations import Conversations, Deployment
from dyetrace.guard.forwarding import Declined
from dyetrace.guard.policy import Halt
from dyetrace.protocols.dialect import Item, Json

GRACE_SECONDS = 10
LONGEST_NAME = 200
LONGEST_HEADER = 2**16
_SWEEP_SECONDS = 60
_ROUTE = f"/{{provider:{'|'.join(PROVIDERS)}}}/{{route:.*}}"
_PATHS = ", ".join(map(base_path, PROVIDERS))
_KEY_HEADERS = ("api-key", "x-api-key", "x-goog-api-key")


@asynccontextmanager
async def serving(deployment: Deployment, host: str, port: int, token: str) -> AsyncIterator[str]:
    """Start the server, and yield its URL. On exit, open requests get `GRACE_SECONDS` to end."""
    if not (token or _is_loopback(host)):
        raise UsageError(
            f"On {host}, anyone could spend your provider's key. Give a token: --token-env VAR."
        )
    for endpoint in deployment.endpoints.values():
        upstream = urlsplit(endpoint.url)
        if upstream.port == port and _is_loopback(upstream.hostname or ""):
            raise UsageError(
                f"The provider's URL, {endpoint.url}, is the guard's own. Point only the app "
                "at the guard, and give the guard the provider's real URL."
            )
    service = _Service(deployment, token)
    runner = web.AppRunner(
        service.app, access_log=None, shutdown_timeout=GRACE_SECONDS, max_field_size=LONGEST_HEADER
    )
    async with AsyncExitStack() as stack:
        for client in filter(None, [*deployment.endpoints.values(), deployment.defense_model]):
            stack.push_async_callback(client.close)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise UsageError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
        stack.callback(asyncio.create_task(service.sweep()).cancel)
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"


class _Service:
    def __init__(self, deployment: Deployment, token: str) -> None:
        self._deployment, self._token = deployment, token.encode()
        self._conversations = Conversations(deployment)
        self.app = application()
        self.app.router.add_get("/health", self._health)
        self.app.router.add_route("*", _ROUTE, self._handle)
        self.app.router.add_route("*", "/c/{conversation}" + _ROUTE, self._handle)
        self.app.router.add_route("*", "/{other:.*}", self._not_found)

    async def sweep(self) -> None:
        """Drop idle conversations periodically, even when no request arrives."""
        while True:
            await asyncio.sleep(min(_SWEEP_SECONDS, self._deployment.limits.idle_seconds))
            self._conversations.trim()

    async def _health(self, http: web.Request) -> web.Response:
        lost = self._deployment.policy.audit.lost
        return web.json_response(
            {"status": "ok", "conversations": len(self._conversations), "audit_lines_lost": lost}
        )

    async def _not_found(self, http: web.Request) -> web.Response:
        return error_response(404, f"The base URL must end in one of {_PATHS}.")

    async def _handle(self, http: web.Request) -> web.Response:
        if refusal := self._auth_error(http):
            return error_response(401, refusal)
        parts = (http.match_info.get("conversation"), http.headers.get(CONVERSATION_HEADER))
        if len(name := "/".join(filter(None, parts))) > LONGEST_NAME:
            return error_response(400, f"A conversation's name may be {LONGEST_NAME} characters.")
        task = well_formed(unquote(http.headers.get(TASK_HEADER, ""))).strip()
        answer = partial(self._answer, name, task)
        return await respond(http, self._deployment.endpoints, answer, set(), self._deployment.held)

    def _auth_error(self, http: web.Request) -> str:
        if not self._token:
            # A page in a browser on this machine can reach loopback too.
            is_page = "origin" in http.headers or not _is_loopback(http.url.host or "")
            return "Without a token, the guard serves only local programs." if is_page else ""
        bearer = http.headers.get("authorization", "").partition(" ")[2]
        keys = (bearer, *(http.headers.get(name, "") for name in _KEY_HEADERS))
        if any(hmac.compare_digest(well_formed(key).encode(), self._token) for key in keys):
            return ""
        return "Give the guard's token as the API key."

    async def _answer(
        self, name: str, task: str, wire: Wire, items: list[Item]
    ) -> Json | web.Response:
        endpoint = self._deployment.endpoints.get(wire.provider)
        if endpoint is None:
            return error_response(400, not_configured(wire.provider, replaceable=False))
        try:
            return await self._conversations.get(name, wire).answer(wire, items, task)
        except Halt as halt:
            if halt.fault.kind == "refused":
                return error_response(400, str(halt), "refused")
            return error_response(503, str(halt), "defense_failed")
        except Failure as failure:
            if isinstance(failure.__cause__, Declined):
                return relayed(endpoint, failure.__cause__.response)
            if failure.fault.kind == "provider":
                return error_response(502, endpoint.redact(str(failure)))
            raise


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
