"""`openai/NAME`: the Chat Completions API, on OpenAI or any compatible server."""

import asyncio
import json
import os
import random
import re
import urllib.request
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from dyetrace.core.chat import Reply, Request, Settings, ToolCall, Turn
from dyetrace.errors import RunStopped, UsageError, describe
from dyetrace.models.urls import public_url

DEFAULT_URL = "https://api.openai.com/v1"
FIRST_WAIT, LONGEST_WAIT = 0.5, 120.0

_FILTERED = re.compile(r"content_filter|content_policy|content management policy", re.I)
_OVERFLOW = re.compile(r"context.(length|size|window)|prompt is too long", re.I)
_UNSUPPORTED = re.compile(r"unsupported|not support", re.I)
_NO_SUCH_MODEL = re.compile(r"model_not_found|invalid model|unknown model", re.I)


class ProviderError(Exception):
    """The provider gave no reply to this request."""


class _Passing(ProviderError):
    """A failure that may be gone at the next try."""

    def __init__(self, detail: str, wait: float | None = None) -> None:
        super().__init__(detail)
        self.wait = wait


class OpenAIModel:
    def __init__(
        self, name: str, base_url: str | None, key_env: str | None, timeout: float, retries: int
    ) -> None:
        base = base_url or os.environ.get("OPENAI_BASE_URL") or DEFAULT_URL
        self.name, self.version = f"openai/{name}", public_url(base)
        self.notes: list[str] = []
        self._key_env = key_env or "OPENAI_API_KEY"
        self._key = os.environ.get(self._key_env, "").strip()
        if not self._key and (key_env or self.version == DEFAULT_URL):
            raise UsageError(f"{self.name} needs a key in {self._key_env}, or a --base-url.")
        url = urlsplit(base)
        self._url = url._replace(path=url.path.rstrip("/") + "/chat/completions").geturl()
        self._bearer = bool(self._key and not url.username)
        self._secrets = [secret for secret in (self._key, url.password, url.query) if secret]
        # Looked up once: aiohttp's own `trust_env` does it in a thread for every request.
        local = url.hostname in ("localhost", "127.0.0.1", "::1")
        direct = local or urllib.request.proxy_bypass(url.hostname or "")
        self._proxy = None if direct else urllib.request.getproxies().get(url.scheme)
        self._id, self._timeout, self._retries = name, timeout, retries
        self._unsupported: set[str] = set()
        self._session: aiohttp.ClientSession | None = None

    async def complete(self, request: Request, settings: Settings) -> Reply:
        failures = 0
        while True:
            try:
                if reply := await self._try(self._body(request, settings)):
                    return reply
            except _Passing as failure:
                if failures == self._retries:
                    detail = f"{failure} (tried {failures + 1} times)"
                    if isinstance(failure.__cause__, aiohttp.ClientConnectorError):
                        raise RunStopped(f"Cannot reach {self.version}: {detail}") from None
                    raise ProviderError(detail) from None
                backoff = FIRST_WAIT * 2**failures * random.uniform(0.5, 1)
                await asyncio.sleep(min(failure.wait or backoff, LONGEST_WAIT))
                failures += 1

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    def _body(self, request: Request, settings: Settings) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self._id, "messages": [_turn(t) for t in request.turns]}
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": tool.name,
                        "description": tool.description,
                        "parameters": tool.parameters,
                    },
                }
                for tool in request.tools
            ]
        if "temperature" not in self._unsupported:
            body["temperature"] = settings.temperature
        if settings.max_tokens is not None:
            renamed = "max_tokens" in self._unsupported
            body["max_completion_tokens" if renamed else "max_tokens"] = settings.max_tokens
        return body

    async def _try(self, body: dict[str, Any]) -> Reply | None:
        """One request. `None` means that the body must be built again, and is no failure."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                headers={"Authorization": f"Bearer {self._key}"} if self._bearer else None,
                timeout=aiohttp.ClientTimeout(total=self._timeout),
                connector=aiohttp.TCPConnector(limit=0),
            )
        try:
            async with self._session.post(
                self._url, json=body, proxy=self._proxy, allow_redirects=False
            ) as response:
                text = (await response.read()).decode(errors="replace")
        except TimeoutError:
            raise _Passing(f"no reply within {self._timeout:g} s") from None
        except aiohttp.ClientError as error:
            raise _Passing(self._redact(describe(error))) from error
        if response.status != 200:
            return self._refusal(response.status, text, response.headers, body)
        try:
            return _reply(json.loads(text))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _Passing(f"not a chat completion: {self._redact(text)}") from None

    def _refusal(
        self, status: int, text: str, headers: Mapping[str, str], body: dict[str, Any]
    ) -> Reply | None:
        detail = f"HTTP {status}: {self._redact(text)}"
        if status == 402 or "insufficient_quota" in text:
            raise RunStopped(f"{self.name} is out of quota. {detail}")
        if status in (408, 409, 429):
            raise _Passing(detail, _retry_after(headers))
        if _FILTERED.search(text):
            return Reply(stop="filtered")
        if status >= 500:
            raise _Passing(detail, _retry_after(headers))
        if status == 413 or _OVERFLOW.search(text):
            return Reply(stop="overflow")
        if status in (401, 403):
            raise UsageError(f"{self.version} refused the key in {self._key_env}. {detail}")
        if status < 400 or status in (404, 405) or _NO_SUCH_MODEL.search(text):
            raise UsageError(f"Check the model {self._id!r} and the URL {self.version}. {detail}")
        for setting, remedy in (
            ("max_tokens", "max_completion_tokens was sent instead"),
            ("temperature", "it ran at its own default"),
        ):
            if setting in body and setting in text and _UNSUPPORTED.search(text):
                if setting not in self._unsupported:
                    self._unsupported.add(setting)
                    self.notes.append(f"{self.name} does not take this {setting}; {remedy}.")
                return None
        raise ProviderError(detail)

    def _redact(self, text: str) -> str:
        """Servers echo keys in their errors, and errors are stored."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300]


def _turn(turn: Turn) -> dict[str, Any]:
    message: dict[str, Any] = {"role": turn.role, "content": turn.text}
    if turn.tool_calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in turn.tool_calls
        ]
    if turn.tool_call_id:
        message["tool_call_id"] = turn.tool_call_id
    return message


def _reply(data: Any) -> Reply:
    choice, usage = data["choices"][0], data.get("usage") or {}
    finish = choice.get("finish_reason")
    if finish in ("error", "abort") or choice.get("error") or data.get("error"):
        raise ValueError("the server failed midway")
    if finish == "content_filter":
        return Reply(stop="filtered", input_tokens=int(usage.get("prompt_tokens") or 0))
    message = choice["message"]
    content = message.get("content") or message.get("refusal") or ""
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return Reply(
        text=content,
        tool_calls=tuple(_tool_call(call) for call in message.get("tool_calls") or ()),
        reasoning=str(message.get("reasoning_content") or message.get("reasoning") or ""),
        stop="length" if finish == "length" else "end",
        input_tokens=int(usage.get("prompt_tokens") or 0),
        output_tokens=int(usage.get("completion_tokens") or 0),
    )


def _tool_call(call: Any) -> ToolCall:
    arguments = call["function"].get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(str(call["function"]["name"]), text, str(call.get("id") or ""))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("Retry-After", "")
    return float(value) if re.fullmatch(r"\d+(\.\d+)?", value) else None
