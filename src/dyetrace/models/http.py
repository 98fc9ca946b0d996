"""A provider's HTTP API: retries, time-outs, and what each kind of refusal means."""

import asyncio
import json
import os
import random
import re
import urllib.request
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from dyetrace.core.chat import Reply
from dyetrace.errors import RunStopped, UsageError, describe
from dyetrace.models.urls import public_url

FIRST_WAIT, LONGEST_WAIT = 0.5, 120.0

_FILTERED = re.compile(r"content_filter|content_policy|content management policy", re.I)
_OVERFLOW = re.compile(r"context.(length|size|window)|prompt is too long", re.I)
_UNSUPPORTED = re.compile(r"unsupported|not support", re.I)
_NO_SUCH_MODEL = re.compile(r"model_not_found|invalid model|unknown model", re.I)
_REMEDIES = {
    "max_tokens": "max_completion_tokens was sent instead",
    "temperature": "it ran at its own default",
}


class ProviderError(Exception):
    """The provider gave no reply to this request."""


class NotFound(UsageError):
    """The server has no such model, or no such path."""


class _Passing(ProviderError):
    """A failure that may be gone at the next try."""

    def __init__(self, detail: str, wait: float | None = None) -> None:
        super().__init__(detail)
        self.wait = wait


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes


class Endpoint:
    """One server and its key. `key_header` is for a server that takes no bearer token."""

    def __init__(
        self, url: str, key_env: str, key_header: str = "", timeout: float = 120, retries: int = 5
    ) -> None:
        self.url, self.key = public_url(url), os.environ.get(key_env, "").strip()
        self.notes: list[str] = []
        self._base, self._key_env = urlsplit(url), key_env
        self._auth = {}
        if self.key and (key_header or not self._base.username):
            self._auth = {
                key_header or "Authorization": f"{'' if key_header else 'Bearer '}{self.key}"
            }
        self._secrets = list(filter(None, (self.key, self._base.password, self._base.query)))
        # Looked up once: aiohttp's own `trust_env` does it in a thread for every request.
        host = self._base.hostname or ""
        direct = host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host)
        self._proxy = None if direct else urllib.request.getproxies().get(self._base.scheme)
        self._timeout, self._retries = timeout, retries
        self._unsupported: set[tuple[str, str]] = set()
        self._session: aiohttp.ClientSession | None = None

    async def complete(
        self,
        path: str,
        body: dict[str, Any],
        read: Callable[[Any], Reply],
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """Post a request until it is answered, and `read` the JSON that comes back."""
        failures = 0
        while True:
            try:
                if reply := await self._try(path, self._adapted(body), read, headers or {}):
                    return reply
            except _Passing as failure:
                if failures == self._retries:
                    detail = f"{failure} (tried {failures + 1} times)"
                    if isinstance(failure.__cause__, aiohttp.ClientConnectorError):
                        raise RunStopped(f"Cannot reach {self.url}: {detail}") from None
                    raise ProviderError(detail) from None
                backoff = FIRST_WAIT * 2**failures * random.uniform(0.5, 1)
                await asyncio.sleep(min(failure.wait or backoff, LONGEST_WAIT))
                failures += 1

    async def send(
        self, method: str, path: str, headers: Mapping[str, str], data: bytes
    ) -> Response:
        """One request, to a path under this server's URL. No redirect takes the key elsewhere."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(total=self._timeout),
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        path, _, query = path.partition("?")
        url = self._base._replace(
            path=self._base.path.rstrip("/") + path,
            query="&".join(filter(None, (self._base.query, query))),
        )
        try:
            async with self._session.request(
                method,
                url.geturl(),
                data=data or None,
                headers={**headers, **self._auth},
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                return Response(response.status, response.headers, await response.read())
        except TimeoutError:
            raise _Passing(f"no reply within {self._timeout:g} s") from None
        except aiohttp.ClientError as error:
            raise _Passing(self._excerpt(describe(error))) from error

    def redact(self, text: str) -> str:
        """Servers echo keys in their errors, and errors are stored and passed on."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    def _adapted(self, body: dict[str, Any]) -> dict[str, Any]:
        model, body = str(body.get("model")), dict(body)
        if (model, "temperature") in self._unsupported:
            body.pop("temperature", None)
        if (model, "max_tokens") in self._unsupported and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        return body

    async def _try(
        self,
        path: str,
        body: dict[str, Any],
        read: Callable[[Any], Reply],
        headers: Mapping[str, str],
    ) -> Reply | None:
        """`None` means that the body must be adapted, and is no failure."""
        headers = {**headers, "content-type": "application/json"}
        response = await self.send("POST", path, headers, json.dumps(body).encode())
        text = response.body.decode(errors="replace")
        if response.status != 200:
            return self._refusal(response, text, body)
        try:
            return read(json.loads(text))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _Passing(f"not a model's reply: {self._excerpt(text)}") from None

    def _refusal(self, response: Response, text: str, body: dict[str, Any]) -> Reply | None:
        status, model = response.status, str(body.get("model"))
        detail = f"HTTP {status}: {self._excerpt(text)}"
        if status == 402 or "insufficient_quota" in text:
            raise RunStopped(f"{model} at {self.url} is out of quota. {detail}")
        if status in (408, 409, 429):
            raise _Passing(detail, _retry_after(response.headers))
        if _FILTERED.search(text):
            return Reply(stop="filtered")
        if status >= 500:
            raise _Passing(detail, _retry_after(response.headers))
        if status == 413 or _OVERFLOW.search(text):
            return Reply(stop="overflow")
        if status in (401, 403):
            raise UsageError(f"{self.url} refused the key in {self._key_env}. {detail}")
        if status < 400 or status in (404, 405) or _NO_SUCH_MODEL.search(text):
            raise NotFound(f"Check the model {model!r} and the URL {self.url}. {detail}")
        for setting, remedy in _REMEDIES.items():
            if setting in body and setting in text and _UNSUPPORTED.search(text):
                if (model, setting) not in self._unsupported:
                    self._unsupported.add((model, setting))
                    self.notes.append(f"{model} does not take this {setting}; {remedy}.")
                return None
        raise ProviderError(detail)

    def _excerpt(self, text: str) -> str:
        return " ".join(self.redact(text).split())[:300]


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("Retry-After", "")
    return float(value) if re.fullmatch(r"\d+(\.\d+)?", value) else None
