"""A Chat Completions server on loopback that answers after a delay. It prints its URL."""

import asyncio
import sys

from aiohttp import web

DELAY = float(sys.argv[1])
calls = 0


async def complete(request: web.Request) -> web.Response:
    global calls
    body, calls = await request.json(), calls + 1
    await asyncio.sleep(DELAY)
    message = {"role": "assistant", "content": "The answer is Ada."}
    return web.json_response(
        {"id": "c", "object": "chat.completion", "created": 0, "model": body["model"]}
        | {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
        | {"usage": {"prompt_tokens": 50, "completion_tokens": 5, "total_tokens": 55}}
    )


async def main() -> None:
    """Each line on stdin is answered with the calls since the last."""
    global calls
    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", flush=True)
    while await asyncio.to_thread(sys.stdin.readline):
        print(calls, flush=True)
        calls = 0
    await runner.cleanup()


asyncio.run(main())
