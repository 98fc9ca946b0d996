"""One llama-server process on loopback, which ends with dyetrace however that ends."""

import asyncio
import json
import os
import secrets
import socket
import subprocess
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dyetrace.errors import RunStopped
from dyetrace.models.llamacpp.weights import Weights
from dyetrace.models.transport.endpoint import Endpoint, ProviderError
from dyetrace.reaper.client import Reaper

SLOTS, CONTEXT = 8, 8192
# A call shares a slow machine with every other slot's prompt, so only a hang takes this long.
_TIMEOUT = 3600


class Server:
    """Its settings are variables, so that a user's own `LLAMA_ARG_*` take their place."""

    def __init__(self) -> None:
        self._stack = AsyncExitStack()
        self.folder = Path(self._stack.enter_context(TemporaryDirectory(prefix="dyetrace-")))
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self._port = free.getsockname()[1]
        self._key = secrets.token_hex()
        self.headers = {"Authorization": f"Bearer {self._key}"}
        self.endpoint = Endpoint(f"http://127.0.0.1:{self._port}", "", "", _TIMEOUT, 1, 0)
        self._stack.push_async_callback(self.endpoint.close)
        self.properties: dict[str, Any] = {}

    async def start(self, program: Path, weights: Weights) -> None:
        """Start the process, and wait until it has loaded the model."""
        slots = os.environ.get("LLAMA_ARG_N_PARALLEL", "")
        slots = slots if slots.isdecimal() else str(SLOTS)
        settings = {"LLAMA_ARG_CTX_SIZE": str(int(slots) * CONTEXT)}
        if weights.template:
            settings["LLAMA_ARG_CHAT_TEMPLATE_FILE"] = str(weights.template)
        if hasattr(os, "memfd_create"):  # Then `prefix_cache` does what the server's cache would.
            settings["LLAMA_ARG_CACHE_RAM"] = "0"
        command = [program, "--model", weights.file, "--parallel", slots, "--jinja", "--no-webui"]
        command += ["--host", "127.0.0.1", "--port", self._port, "--slot-save-path", self.folder]
        reaper = self._stack.enter_context(closing(Reaper()))
        self._process = subprocess.Popen(  # noqa: ASYNC220
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=self._stack.enter_context((self.folder / "log").open("wb")),
            stderr=subprocess.STDOUT,
            env=settings | os.environ | reaper.mark() | {"LLAMA_API_KEY": self._key},
            start_new_session=True,  # Ctrl-C goes to dyetrace, which first stores what it has.
        )
        self._stack.enter_context(self._process)
        self._stack.enter_context(reaper.watching(self._process.pid))
        self._stack.callback(self._process.kill)
        while not self.properties:
            await asyncio.sleep(0.1)
            self.check()
            self.properties = await self.ask("GET", "/props") or {}

    def check(self) -> None:
        """Stop the run if the server has ended, and show its last words."""
        if (status := self._process.poll()) is not None:
            last = (self.folder / "log").read_text(errors="replace").splitlines()[-8:]
            raise RunStopped("\n".join([f"llama-server ended with status {status}:", *last]))

    async def ask(self, method: str, path: str, **body: object) -> dict[str, Any] | None:
        """Send a request that is no model call. Return its answer, or `None` if it failed."""
        with suppress(ProviderError, ValueError):
            data = json.dumps(body).encode() if body else b""
            response = await self.endpoint.send(method, path, self.headers, data)
            return json.loads(response.body) if response.status == 200 else None
        return None

    async def close(self) -> None:
        await self._stack.aclose()
