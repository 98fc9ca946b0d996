"""A Chat Completions server on loopback, driven by a script."""

import asyncio
import inspect
import threading

from aiohttp import web

from dyetrace import Request, ToolCall
from dyetrace.core.chat import Settings, ToolSpec, Turn
from dyetrace.models.open_model import open_model
from dyetrace.models.options import ModelOptions
from scripts import honest

HELLO = Request((Turn("user", "Hello."),))
FIND = ToolSpec(
    "find",
    "Finds.",
    {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
)


def completion(message, finish="stop"):
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish}
    usage = {"prompt_tokens": 10, "completion_tokens": 3}
    return web.json_response({"choices": [choice], "usage": usage})


def refusal(status, message, code=None, headers=None):
    error = {"error": {"message": message, "code": code}}
    return web.json_response(error, status=status, headers=headers)


def first(*responses, then=honest):
    """A script that meets the first requests with these."""
    left = list(responses)
    return lambda request: left.pop(0)() if left else then(request)


def ask(model, *requests, temperature=0.0, max_tokens=None, **options):
    """A model's replies to requests in turn. Its notes are the last item."""

    async def asking():
        opened = open_model(ModelOptions(model, **options))
        try:
            settings = Settings(temperature, max_tokens)
            return [*[await opened.complete(each, settings) for each in requests], opened.notes]
        finally:
            await opened.close()

    return asyncio.run(asking())


class Server:
    """`script` gets each request. It returns text, a tool call, or a whole HTTP response."""

    def __init__(self, host="127.0.0.1"):
        self.host = host
        self.script = honest
        self.bodies = []
        self.http = None
        self.in_flight = self.most_in_flight = 0

    @property
    def options(self):
        return {"model": "openai/test", "base_url": self.url}

    @property
    def flags(self):
        return ["--model", "openai/test", "--base-url", self.url]

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        app = web.Application()
        self._route(app.router)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, self.host, 0).start())
        self.url = f"http://{self.host}:{self._runner.addresses[0][1]}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def drop(self):
        """Hang up on the request that a script has just been given."""
        self.http.transport.close()
        return web.Response()

    def _route(self, router):
        router.add_post("/v1/chat/completions", self._handle)

    async def _play(self, request):
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            line = self.script(request)
            return await line if inspect.isawaitable(line) else line
        finally:
            self.in_flight -= 1

    async def _handle(self, http):
        body = await http.json()
        self.http = http
        self.bodies.append(body)
        turns = tuple(Turn(m["role"], m["content"]) for m in body["messages"])
        tools = tuple(ToolSpec(**tool["function"]) for tool in body.get("tools", []))
        line = await self._play(Request(turns, tools))
        if isinstance(line, ToolCall):
            function = {"name": line.name, "arguments": line.arguments}
            call = {"id": "call_a", "type": "function", "function": function}
            return completion({"content": None, "tool_calls": [call]}, "tool_calls")
        return completion({"content": line}) if isinstance(line, str) else line
